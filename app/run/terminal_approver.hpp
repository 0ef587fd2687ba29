// Puts a run's questions to the person at its terminal, one at a time.
#pragma once

#include "app/run/question_desk.hpp"
#include "sandbox-glue/terminal/relay.hpp"

namespace postern {

// It counts as an approver only while Postern is the terminal's foreground job.
class TerminalApprover {
 public:
  TerminalApprover(std::unique_ptr<QuestionDesk> desk, TerminalRelay& relay);

  // Finishes once the run counts it as an approver, if it is to.
  Task<> ready() { return desk_->settled(); }
  // Takes an open question off the screen, and asks no more.
  Task<> finish();

 private:
  Task<> ask_each();
  Task<> ask(api::Question question);
  Task<> left();
  Task<> withdrawn(std::string id);

  std::unique_ptr<QuestionDesk> desk_;
  TerminalRelay& relay_;
  bool finished_ = false;
  Jobs jobs_;
};

}  // namespace postern

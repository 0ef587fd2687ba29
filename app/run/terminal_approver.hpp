// Puts a run's questions to the person at its terminal, one at a time.
#pragma once

#include "app/questions/question_board.hpp"
#include "sandbox-glue/terminal/relay.hpp"

namespace postern {

// It counts as an approver only while Postern is the terminal's foreground job.
class TerminalApprover final : private Approver {
 public:
  TerminalApprover(QuestionBoard& questions, TerminalRelay& relay);
  TerminalApprover(const TerminalApprover&) = delete;
  TerminalApprover& operator=(const TerminalApprover&) = delete;
  ~TerminalApprover() override;

  // Takes an open question off the screen, and asks no more.
  Task<> finish();

 private:
  void question_opened(const Question& question) override;
  void question_closed(const std::string& id) override;
  void attend(bool present);
  Task<> ask_each();
  Task<> ask(Question question);
  // Gives what went wrong, if anything did.
  Task<std::optional<Error>> give(const Question& question, api::Answer answer);
  Task<> left();
  Task<> withdrawn(std::string id);

  QuestionBoard& questions_;
  TerminalRelay& relay_;
  std::vector<Question> waiting_;
  bool present_ = false;
  bool finished_ = false;
  Jobs jobs_;
};

}  // namespace postern

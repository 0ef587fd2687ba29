// Where a terminal gets a run's questions from: its own process, or the run's control socket.
#pragma once

#include "app/api/client.hpp"
#include "app/questions/question_board.hpp"

namespace postern {

class QuestionDesk {
 public:
  // `changed` is notified when a question comes or goes. It and `questions` must outlive the desk.
  static std::unique_ptr<QuestionDesk> at(QuestionBoard& questions, Signal& changed);
  static std::unique_ptr<QuestionDesk> at(ControlClient process, Signal& changed);
  explicit QuestionDesk(Signal& changed) : changed_(changed) {}
  virtual ~QuestionDesk() = default;

  // It counts as an approver only while somebody is present.
  void attend(bool present);
  // Finishes once the run knows of the last `attend`.
  virtual Task<> settled() { co_return; }
  // Oldest first.
  const std::vector<api::Question>& waiting() const { return waiting_; }
  // Gives what went wrong, if anything did.
  Task<std::optional<Error>> give(std::string id, api::Answer answer);

 protected:
  virtual void follow(bool present) = 0;
  virtual Task<std::optional<Error>> pass_on(std::string id, api::Answer answer) = 0;
  void add(api::Question question);
  void remove(const std::string& id);

 private:
  Signal& changed_;
  std::vector<api::Question> waiting_;
  bool present_ = false;
};

}  // namespace postern

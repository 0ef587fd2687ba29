// The open questions of every session, and those who hear of them.
#pragma once

#include "app/questions/approver.hpp"
#include "app/sessions/changes/policy_changes.hpp"

namespace postern {

// What became of an answer that the proxy took.
struct AnswerTaken {
  std::optional<Rule> saved_rule;
  std::optional<Error> save_failure;  // the answer holds for the session all the same
};

class QuestionBoard {
 public:
  enum class Role {
    approver,  // while there is one, questions wait for an answer
    observer,
  };

  QuestionBoard(const SessionTable& sessions, const Provisions& provisions, PolicyChanges& policies,
                WorkspaceLender& workspaces, ProxyWorkers& proxy);

  // Oldest first.
  const std::vector<Question>& open() const { return open_; }
  const Question* find(std::string_view id) const;
  // With the number of its session's other questions at this moment.
  api::Question document(const Question& question) const;

  void subscribe(Approver& listener, Role role);
  void unsubscribe(Approver& listener);
  // For a short while, lets questions wait for an approver who is on the way.
  void expect_approver();
  bool has_approver() const;
  // For a successor. Nobody is told that they have closed.
  std::vector<Question> take_all() { return std::exchange(open_, {}); }
  // Applies `no_approver: deny` to the open questions.
  void refuse_unattended();

  Task<Result<AnswerTaken>> answer(std::string id, GivenAnswer given, std::string by);

 private:
  void opened(Question question);
  void closed(const std::string& id);
  bool is_unattended(const Question& question) const;
  Task<> refuse(Question question);
  Task<> stop_expecting();
  void tell_all(const std::function<void(Approver&)>& tell);

  const SessionTable& sessions_;
  const Provisions& provisions_;
  PolicyChanges& policies_;
  WorkspaceLender& workspaces_;
  ProxyWorkers& proxy_;
  std::vector<Question> open_;
  std::map<Approver*, Role> listeners_;
  bool expecting_approver_ = false;
  Jobs jobs_;
};

}  // namespace postern

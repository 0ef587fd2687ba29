// The questions that one session has open, and the flows that wait for their answers.
#pragma once

#include <list>

#include "proxy/ipc/session_messages.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

class Session;
class WorkspaceSecrets;

// For a flow whose question got no answer, with the rule that would have spared it.
Refusal unanswered(Reason reason, std::string_view cause, const Ask& ask);

class Questions {
  struct Open;

 public:
  explicit Questions(Session& session) : session_(session) {}

  // One flow's place among those that wait. A question closes when its last seat goes.
  class Seat {
   public:
    Seat(Questions& questions, std::shared_ptr<Open> question);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    bool waits_for(const Ask& ask) const;
    // Waits until the attempt is to be judged again, and says with what consent.
    Task<Verdict<Consent>> wait(const Attempt& attempt);

   private:
    Questions& questions_;
    std::shared_ptr<Open> question_;
  };

  // Asks, unless that question is open already. Refuses when too many are.
  Verdict<std::unique_ptr<Seat>> join(const Ask& ask, const Attempt& attempt,
                                      const std::string& program);
  // Adds to `answers`, or for a key to `workspace`, whatever is to be remembered.
  Result<AnswerOutcome> answer(const AnswerQuestion& message, Answers& answers,
                               WorkspaceSecrets& workspace);
  bool is_about_key(const std::string& question_id) const;
  // Has every waiting flow judged again.
  void wake_all();

 private:
  Verdict<std::shared_ptr<Open>> ask(const Ask& ask, const Attempt& attempt,
                                     const std::string& program);
  void close(Open& question, std::string_view outcome, std::string_view by = {},
             std::string_view rule = {});

  Session& session_;
  std::list<std::shared_ptr<Open>> open_;
  std::list<Clock::time_point> asked_lately_;
  std::size_t seats_ = 0;
};

}  // namespace postern

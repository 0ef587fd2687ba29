// The attempts that the policy refused, kept so that a session's end can say what they still lack.
#pragma once

#include "proxy/ipc/session_messages.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

class UnmetAttempts {
 public:
  // `observed` is what the request would do, as far as no rule has read that.
  void note_refused(const Attempt& attempt, const std::vector<Action>& observed,
                    const Refusal& refusal);
  // It has got as far as its origin.
  void note_passed(const Attempt& attempt);
  std::vector<Unmet> judged_by(const Policy& policy, const Answers& answers) const;

 private:
  struct Kept {
    Attempt attempt;
    Unmet unmet;
    bool passed = false;
  };
  std::vector<Kept> kept_;
};

}  // namespace postern

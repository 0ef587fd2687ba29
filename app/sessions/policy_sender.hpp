// Tells the proxy each session's policy. It never waits for the broker, so what a change takes away
// goes at once, even while the rest of that change waits for a broker that is stuck.
#pragma once

#include "app/children/proxy_workers.hpp"
#include "app/sessions/session_saver.hpp"
#include "app/sessions/terms.hpp"

namespace postern {

// Runs them at once, to their ends. Gives the first failure.
Task<Result<>> all_at_once(std::vector<Task<Result<>>> tasks);

// What a change that needs the broker takes from sessions ahead of itself, if the broker stalls.
struct Precaution : detail::ListHook {
  std::function<bool(const SupervisedSession&)> concerns;
  std::function<void(const SupervisedSession&, PolicySettings&, HeldCredentials&)> take;
};

// After a change of rules alone, a predecessor can still serve a session's last requests.
enum class Altered { anything, only_rules };

class PolicySender {
 public:
  PolicySender(SessionTable& table, const Provisions& provisions, SessionSaver& saver,
               ProxyWorkers& proxy, pid_t broker_pid)
      : table_(table),
        provisions_(provisions),
        saver_(saver),
        proxy_(proxy),
        broker_pid_(broker_pid) {}

  // A session that has ended is no failure.
  Task<Result<>> send(std::string id, Altered altered = Altered::anything);
  Task<Result<>> send_all(const std::vector<std::string>& ids, Altered altered);
  // Only to those, as the session has it already.
  Task<> send_to_predecessors(std::string id);
  // Sends the policies at once, and then stores them.
  Task<Result<>> enforce(std::vector<std::string> ids);
  // Runs the change. Once the broker stalls, the precaution holds until the change is over.
  Task<Result<>> with_precaution(Precaution precaution, Task<Result<>> change);

 private:
  UpdatePolicy update_for(const SupervisedSession& session, Altered altered) const;
  Task<> take_when_broker_stalls(Precaution& precaution);
  Task<> send_policies(const Precaution& precaution);

  SessionTable& table_;
  const Provisions& provisions_;
  SessionSaver& saver_;
  ProxyWorkers& proxy_;
  pid_t broker_pid_;
  detail::HookList<Precaution> precautions_;
};

}  // namespace postern

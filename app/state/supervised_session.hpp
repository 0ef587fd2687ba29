// All that the supervisor knows of one open session.
#pragma once

#include "app/exits/exit_plan.hpp"
#include "app/state/held_credentials.hpp"
#include "app/state/session_policy.hpp"

namespace postern {

// Whether a session comes back when the daemon does.
enum class Keeping {
  none,
  until_ended,
  with_serve_flags,  // if `serve` is given `--listen` again
};

// Among the `details` of a pod's session, and of no other.
inline constexpr const char* pod_uid_detail = "pod_uid";

// By which a request that made a session is known when it comes again.
struct CreationMark {
  std::string key;  // its `Idempotency-Key`
  std::string body_digest;

  bool operator==(const CreationMark&) const = default;
};
BOOST_DESCRIBE_STRUCT(CreationMark, (), (key, body_digest))

struct SupervisedSession {
  std::string id;
  std::string name;
  std::map<std::string, std::string> details;
  WallTime started;
  std::string proxy_url;
  std::optional<Secret> proxy_password;
  std::vector<Endpoint> host_listeners;
  std::string approval_scope;
  std::string tenant;
  std::map<std::string, std::string> labels;
  std::optional<WallTime> expires;
  std::optional<ExitPlan> exit;
  bool opens_any_address = false;
  Keeping keeping = Keeping::none;
  SyntheticRange synthetic;  // for life, since the sandbox remembers the addresses
  std::optional<CreationMark> creation;

  std::optional<OwnPolicy> own_policy;  // none: the config's, whichever that is at the time
  // Laid over that policy.
  std::vector<Rule> added_allow;
  std::vector<Rule> added_deny;
  std::vector<Rule> saved_answers;
  OwnAnswers restraints;
  HeldCredentials credentials;
  std::uint64_t latest_update = 0;  // its `arrival`
  std::uint64_t policy_number = 1;
  // While these differ, `policy_number` is that of an earlier policy.
  std::uint64_t policies_sent = 0;
  std::uint64_t policies_numbered = 0;
  bool frozen = false;

  std::size_t descriptors = 0;    // that the proxy holds while it is idle
  std::vector<Exit> spare_exits;  // a daemon's copies of the proxy's sockets, for a successor
  std::unique_ptr<ExitKeeper> keeper;
  std::unique_ptr<Jobs> watchers;  // for its sandbox to go
  std::unique_ptr<Jobs> expiry;

  bool has_expired() const { return expires && *expires <= wall_now(); }
};

// A stored session that is not open. It is tried again until it is ended.
struct FailedSession {
  SupervisedSession session;
  bool was_read = false;  // if not, little more than its id is known
  Error cause;
};

}  // namespace postern

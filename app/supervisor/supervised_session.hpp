// All that the supervisor knows of one open session.
#pragma once

#include "app/supervisor/supervisor.hpp"

namespace postern {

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

  std::optional<OwnPolicy> own_policy;  // none: the config's, whichever that is at the time
  // Laid over that policy.
  std::vector<Rule> added_allow;
  std::vector<Rule> added_deny;
  std::vector<Rule> saved_answers;
  std::map<std::string, std::string> placeholders;  // by credential, of the enabled ones
  // Of every credential that it or its template has had: the sandbox may still hold them.
  std::map<std::string, std::string> known_placeholders;
  std::uint64_t policy_number = 1;
  bool frozen = false;

  std::unique_ptr<ExitKeeper> keeper;
  std::unique_ptr<Jobs> watchers;  // for its expiry, and for its sandbox to go
};

}  // namespace postern

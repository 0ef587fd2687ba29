// What it takes to open a session, and what comes of it.
#pragma once

#include "app/state/supervised_session.hpp"

namespace postern {

enum class ProcessMode {
  run,    // its CA lives in memory
  serve,  // its CA is the config's, or is kept in the state directory
};

// What a clone takes from its template.
struct Inheritance {
  std::map<std::string, std::string> placeholders;  // by credential
  std::vector<Hostname> names;
  std::optional<SyntheticRange> synthetic;
  std::vector<Rule> added_allow;
  std::vector<Rule> added_deny;
  CredentialHistory credential_history;
};

struct SessionRequest {
  std::string name;
  std::map<std::string, std::string> details;  // for the `session` record, which also gets the node
  std::vector<Exit> exits;     // sockets that the caller has made, if there is no `exit`
  std::string proxy_url;       // how the sandbox reaches its `proxy` exit
  std::string approval_scope;  // whose saved answers it uses and adds to; empty: nobody's
  std::optional<ExitPlan> exit;
  std::optional<OwnPolicy> policy;  // none: the config's
  std::map<std::string, std::string> labels;
  std::optional<std::chrono::milliseconds> ttl;
  std::string tenant;  // empty: the operator's own
  // Whether `session allow` may open addresses outside `network.grantable`, as `--allow` may.
  bool opens_any_address = true;
  Keeping keeping = Keeping::none;
  Inheritance inherited;
  std::optional<CreationMark> creation;
};

struct OpenedSession {
  std::string id;
  std::map<std::string, std::string> placeholders;  // by credential
};

}  // namespace postern

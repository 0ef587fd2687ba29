// Keys that were found in the sandbox's files, whose placeholders stand in those files.
#pragma once

#include <span>

#include "proxy/policy/credentials/check.hpp"

namespace postern {

struct DatabaseLogin {
  Rule server;
  std::string user;
};

// It allows no host, has none inspected, and keeps no other key off any.
struct WorkspaceKey {
  std::string id;     // its name as a credential, which changes with its value
  std::string label;  // for a question: `STRIPE_KEY in .env`
  std::string placeholder;
  std::vector<Rule> hosts;  // where it goes unasked, in these slots
  std::vector<std::string> headers;
  std::vector<std::string> queries;
  bool asks = true;            // whether another host raises a question, or is a misuse
  bool signs = false;          // it is a set of AWS keys
  std::vector<Rule> approved;  // by saved answers
  bool for_http = true;
  std::vector<DatabaseLogin> logins;  // to PostgreSQL, whose password it is
};

// Begins each id. No credential of the config can have a colon in its name.
inline constexpr std::string_view workspace_key_mark = "workspace:";

inline bool is_workspace_key(const SessionCredential& credential) {
  return credential.scope.name.starts_with(workspace_key_mark);
}

// The keys whose placeholders the request offers, each as a credential for this request alone, so
// that `check_credentials` can judge it beside the session's. One that is not bound to the
// destination still needs a yes.
std::vector<SessionCredential> offered_keys(std::span<const WorkspaceKey> keys,
                                            const Destination& destination,
                                            const RequestHead& request);

}  // namespace postern

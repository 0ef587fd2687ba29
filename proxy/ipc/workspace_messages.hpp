// What the supervisor and the proxy say about the secrets in a sandbox's files. The supervisor
// reads those files, so it holds the values, and the broker has no part.
#pragma once

#include "proxy/ipc/lease_messages.hpp"
#include "proxy/policy/credentials/workspace_keys.hpp"
#include "proxy/wire/secrets/secret_watch.hpp"

namespace postern {

BOOST_DESCRIBE_STRUCT(DatabaseLogin, (), (server, user))
BOOST_DESCRIBE_STRUCT(WorkspaceKey, (),
                      (id, label, placeholder, hosts, headers, queries, asks, signs, approved,
                       for_http, logins))
BOOST_DESCRIBE_STRUCT(SecretPrint, (), (anchor, length, digest, name))
BOOST_DESCRIBE_STRUCT(SecretPrints, (), (salt, marks, names, prints))

// From the supervisor. It replaces the one before.
struct SetWorkspaceSecrets {
  static constexpr std::string_view type = "workspace_secrets";
  std::string session_id;
  std::vector<WorkspaceKey> keys;
  SecretPrints watched;
};
BOOST_DESCRIBE_STRUCT(SetWorkspaceSecrets, (), (session_id, keys, watched))

// From the proxy. Fails for a key that has no host, and about which nobody has said yes.
struct LeaseWorkspaceKey {
  static constexpr std::string_view type = "lease_workspace_key";
  using Reply = Lease;
  std::string session_id;
  std::string key;
};
BOOST_DESCRIBE_STRUCT(LeaseWorkspaceKey, (), (session_id, key))

}  // namespace postern

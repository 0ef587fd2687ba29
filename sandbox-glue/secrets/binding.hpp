// What the proxy may do with a project's secrets: where each goes, and which must never be sent.
#pragma once

#include "proxy/policy/credentials/workspace_keys.hpp"
#include "proxy/wire/secrets/secret_watch.hpp"
#include "sandbox-glue/secrets/project.hpp"

namespace postern::view {

struct BoundKey {
  WorkspaceKey key;
  Secret value;
};

// Only a secret that is vouched for gets hosts: those of its file, or else those of the table of
// known keys. Private keys and login files' tokens are left out.
std::vector<BoundKey> bind_keys(const ProjectSecrets& secrets);

// Where the answers about a key are saved.
std::string scope_of_key(const std::string& id, const Path& project);
// By a key's id: where they were saved before its directory joined the project.
std::multimap<std::string, std::string> former_scopes(const ProjectSecrets& secrets);

// Whether a file of the user's has a PostgreSQL login whose client must verify Postern's
// certificate.
bool has_verifying_login(const ProjectSecrets& secrets);

// The values that no sandbox should know. One that has left its file stays, as it may be valid
// still.
class WatchList {
 public:
  // `given` is text that the sandbox gets on purpose, such as its environment.
  SecretPrints update(const ProjectSecrets& secrets, std::string_view given);

 private:
  struct Watched {
    std::string label;
    Secret value;
  };
  std::map<std::string, Watched> by_placeholder_;
};

}  // namespace postern::view

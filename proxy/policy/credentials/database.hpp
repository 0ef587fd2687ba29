// Judges the password of a PostgreSQL login, before anything is leased or sent.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "proxy/policy/credentials/workspace_keys.hpp"

namespace postern {

// What a session has, and the login that its client asks for.
struct DatabaseLogins {
  std::span<const SessionCredential> credentials;
  std::span<const WorkspaceKey> keys;
  const Destination& destination;
  std::string_view user;

  // The placeholders that are meant for this login and then, if there are any, those of other
  // databases. With none, the client may have a password of its own.
  std::vector<std::string> expected() const;
  // The credential that the password stands for, or nothing if it is the client's own.
  Verdict<std::optional<SessionCredential>> check(const Secret& password) const;
  Refusal foreign() const;
};

bool logs_in_to(const WorkspaceKey& key, const Destination& destination);

// Whether a rule or a credential has Postern take a PostgreSQL login.
bool names_postgres(const PolicySettings& policy, std::span<const CredentialScope> enabled);
// Whether a rule leaves a connection alone that could be to a database.
bool could_tunnel_to_postgres(const PolicySettings& policy,
                              std::span<const CredentialScope> enabled);

}  // namespace postern

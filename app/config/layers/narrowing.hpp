// How a session's policy gets less of a minted credential than its source allows.
#pragma once

#include "app/config/reader.hpp"
#include "proxy/ipc/source_settings.hpp"

namespace postern {

// What is empty stays as the source has it.
struct CredentialNarrowing {
  std::vector<std::string> repositories;
  std::map<std::string, std::string> permissions;
  std::vector<std::string> scopes;

  bool operator==(const CredentialNarrowing&) const = default;
};
BOOST_DESCRIBE_STRUCT(CredentialNarrowing, (), (repositories, permissions, scopes))

// From an entry of `credentials:` such as `{name: forge, repositories: [widget]}`.
CredentialNarrowing read_narrowing(ConfigReader& reader, const YamlNode& entry);
// Fails if that would be more than the source gives.
Result<SourceSettings> narrowed(SourceSettings source, const CredentialNarrowing& narrowing);

}  // namespace postern

// Asks a package manager, or a client's variable, where the user has told it to go. The working
// directory has no say, because a sandbox can write there.
#pragma once

#include "app/config/config.hpp"

namespace postern {

struct Registry {
  std::string host;  // as in a rule, so with its port if the URL has one
  std::string path;  // as a pattern, with no slash at the end

  bool operator==(const Registry&) const = default;
};

struct ClientSettings {
  std::vector<Registry> registries;
  std::vector<std::filesystem::path> files;  // that were read, and so must not be changed
  std::vector<HomeFile> for_sandbox;         // what leads the client in there to the same places
};

// For an HTTP URL with no login, query or fragment. An error does not repeat the URL.
Result<Registry> parse_base_url(std::string_view url);

Result<ClientSettings> npm_settings();
Result<ClientSettings> apt_settings();

}  // namespace postern

// The keys of well-known services, from configs/known-keys.json.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace postern::view {

struct KnownKey {
  std::vector<std::string> names;  // of variables
  std::vector<std::string> prefixes;
  std::vector<std::string> hosts;
  std::vector<std::string> headers;
  std::optional<std::string> query;
};

struct KnownPrefix {
  std::size_t length = 0;
  const KnownKey* key = nullptr;
};

// The longest that the text starts with.
KnownPrefix known_prefix_of(std::string_view text);
const KnownKey* known_key_named(std::string_view name);

}  // namespace postern::view

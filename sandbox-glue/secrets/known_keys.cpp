#include "sandbox-glue/secrets/known_keys.hpp"

#include <array>

#include "proxy/core/ensure.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/lists.hpp"

namespace postern::view {
namespace {

constexpr std::pair<std::string_view, std::string_view> known_key_files[] = {
#include "known_keys.inc"
};

struct KnownKeyTable {
  std::vector<KnownKey> keys;
  std::array<std::vector<std::pair<std::string_view, const KnownKey*>>, 256> by_initial;

  KnownKeyTable() {
    const auto document = parse_json(known_key_files[0].second);
    ensure(document && document->is_array(), "the table of known keys is a JSON array");
    for (const auto& row : document->get_array()) {
      const auto list = [&row](std::string_view name) {
        return from_json<std::vector<std::string>>(json_member(row, name))
            .value_or(std::vector<std::string>());
      };
      keys.push_back({list("names"), list("prefixes"), list("hosts"), list("headers")});
      if (auto query = from_json<std::string>(json_member(row, "query")))
        keys.back().query = *query;
    }
    for (const KnownKey& key : keys) {
      for (const auto& prefix : key.prefixes) {
        by_initial[static_cast<unsigned char>(prefix.front())].emplace_back(prefix, &key);
      }
    }
  }
};

const KnownKeyTable& known_key_table() {
  static const KnownKeyTable table;
  return table;
}

}  // namespace

KnownPrefix known_prefix_of(std::string_view text) {
  KnownPrefix longest;
  if (text.empty()) return longest;
  for (const auto& [prefix, key] :
       known_key_table().by_initial[static_cast<unsigned char>(text.front())]) {
    if (prefix.size() > longest.length && text.starts_with(prefix)) longest = {prefix.size(), key};
  }
  return longest;
}

const KnownKey* known_key_named(std::string_view name) {
  for (const KnownKey& key : known_key_table().keys) {
    if (is_among(key.names, name)) return &key;
  }
  return nullptr;
}

}  // namespace postern::view

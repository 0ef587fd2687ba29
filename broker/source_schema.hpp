// The keys of each type of source, and the one check of its settings, wherever they come from.
#pragma once

#include <cstdint>
#include <span>

#include "proxy/core/result.hpp"
#include "proxy/ipc/source_settings.hpp"

namespace postern {

// What a key holds, and where in `SourceSettings` that goes.
enum class KeyKind {
  text,            // `values`
  path,            // `values`, absolute
  url,             // `values`: a server that is sent secrets
  flag,            // `values`: `true` or `false`
  number,          // `values`
  duration,        // `values`, in whole seconds
  json,            // `values`: the text of an object
  list,            // `lists`
  map,             // `maps`
  source,          // `secrets`
  text_or_source,  // `values` or `secrets`: an identifier that some keep beside its secret
};

struct SourceKey {
  std::string_view name;
  KeyKind kind;
  bool required = false;
  std::string_view choices;  // separated by spaces; for a map, of its values
  // For a number or a duration.
  std::int64_t least = 1;
  std::int64_t most = INT64_MAX;
};

struct SourceProblem {
  std::string key;  // the one at fault; empty for the source as a whole
  std::string message;
};
using SourceCheck = std::expected<void, SourceProblem>;

std::vector<std::string> source_type_names();
// Empty for an unknown type.
std::span<const SourceKey> source_keys(std::string_view type);
// Whether it reads this machine's variables, files or programs.
bool source_reads_host(std::string_view type);
// In words, for a person who reviews a policy.
std::string lifetime_of_value(const SourceSettings& settings);

// Checks the sources inside it too. It reads nothing, and quotes no value.
SourceCheck check_source(const SourceSettings& settings);

// These give nothing for a key that is not set.
bool has_key(const SourceSettings& settings, std::string_view key);
std::string text_at(const SourceSettings& settings, const std::string& key,
                    std::string_view otherwise = {});
std::vector<std::string> list_at(const SourceSettings& settings, const std::string& key);
std::map<std::string, std::string> map_at(const SourceSettings& settings, const std::string& key);

}  // namespace postern

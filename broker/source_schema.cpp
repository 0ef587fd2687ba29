#include "broker/source_schema.hpp"

#include <algorithm>
#include <array>

#include "broker/sources/source.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/http/http_client.hpp"

namespace postern {
namespace {

#define POSTERN_SOURCE_TYPE_ROW(name) &name##_type,
constexpr std::array source_types{POSTERN_SOURCE_TYPES(POSTERN_SOURCE_TYPE_ROW)};
constexpr int deepest_source = 4;

SourceCheck check_choice(const SourceKey& key, std::string_view value) {
  const auto choices = split(key.choices, ' ');
  if (key.choices.empty() || is_among(choices, value)) return {};
  return bad_key(key.name, "`{}` takes one of: {}", key.name,
                 join({choices.begin(), choices.end()}, ", "));
}

SourceCheck check_issuer_url(const SourceSettings& settings, const SourceKey& key,
                             std::string_view text) {
  const auto url = HttpUrl::parse(text);
  if (!url) return bad_key(key.name, "`{}`: {}", key.name, url.error().message);
  if (url->tls || url->is_loopback() || text_at(settings, "plaintext") == "true") return {};
  return bad_key(
      key.name,
      "`{}` would carry secrets without TLS; use https, or set `plaintext: true` on the source",
      key.name);
}

SourceCheck check_text(const SourceSettings& settings, const SourceKey& key,
                       const std::string& text) {
  if (text.empty()) return bad_key(key.name, "`{}` is empty", key.name);
  if (key.kind == KeyKind::url) return check_issuer_url(settings, key, text);
  if (key.kind == KeyKind::path && !text.starts_with('/')) {
    return bad_key(key.name, "`{}` must be an absolute path", key.name);
  }
  if (key.kind == KeyKind::flag && text != "true" && text != "false") {
    return bad_key(key.name, "`{}` must be true or false", key.name);
  }
  if (key.kind == KeyKind::json && !parse_json(text).value_or(nullptr).is_object()) {
    return bad_key(key.name, "`{}` must be a mapping, or the text of a JSON object", key.name);
  }
  const auto number = parse_integer<std::int64_t>(text);
  const bool in_range = number && *number >= key.least && *number <= key.most;
  if (key.kind == KeyKind::number && !in_range) {
    return bad_key(key.name, "`{}` must be a whole number, at least {}", key.name, key.least);
  }
  if (key.kind == KeyKind::duration && !in_range) {
    return bad_key(key.name, "`{}` must be from {}s to {}s", key.name, key.least, key.most);
  }
  return check_choice(key, text);
}

// An issuer may read an empty list as "everything", so none is ever sent.
SourceCheck check_key(const SourceSettings& settings, const SourceKey& key) {
  const std::string name(key.name);
  if (!has_key(settings, name)) {
    if (!key.required) return {};
    return bad_key("", "a source of type {} needs `{}`", settings.type, name);
  }
  const bool nested = settings.secrets.contains(name);
  if (key.kind == KeyKind::source && !nested) {
    return bad_key(name, "`{}` is a secret, so it takes a source such as {{type: env, name: NAME}}",
                   name);
  }
  if (key.kind == KeyKind::source || (key.kind == KeyKind::text_or_source && nested)) return {};
  if (key.kind == KeyKind::list) {
    if (list_at(settings, name).empty())
      return bad_key(name, "`{}` needs at least one entry", name);
    return {};
  }
  if (key.kind != KeyKind::map) return check_text(settings, key, text_at(settings, name));
  const auto entries = map_at(settings, name);
  if (entries.empty()) return bad_key(name, "`{}` needs at least one entry", name);
  for (const auto& [entry, value] : entries) {
    if (auto chosen = check_choice(key, value); !chosen) return chosen;
  }
  return {};
}

std::vector<std::string> keys_given(const SourceSettings& settings) {
  std::vector<std::string> names;
  const auto add = [&names](const auto& entries) {
    for (const auto& entry : entries) names.push_back(entry.first);
  };
  add(settings.values);
  add(settings.lists);
  add(settings.maps);
  add(settings.secrets);
  return names;
}

SourceCheck check_source_at(const SourceSettings& settings, int depth) {
  const SourceType* type = find_source_type(settings.type);
  if (type == nullptr) {
    return bad_key("type", "there is no source of type '{}'; use one of {}",
                   printable(settings.type), join(source_type_names(), ", "));
  }
  if (depth > deepest_source) return bad_key("", "sources nest at most {} deep", deepest_source);
  const auto given = keys_given(settings);
  for (const auto& name : given) {
    if (std::ranges::find(type->keys, name, &SourceKey::name) == type->keys.end()) {
      return bad_key(name, "a source of type {} has no key `{}`", settings.type, printable(name));
    }
    if (std::ranges::count(given, name) > 1) return bad_key(name, "`{}` is set twice", name);
  }
  for (const SourceKey& key : type->keys) {
    if (auto checked = check_key(settings, key); !checked) return checked;
  }
  for (const auto& [name, inner] : settings.secrets) {
    if (const auto checked = check_source_at(inner, depth + 1); !checked) {
      return bad_key(name, "`{}`: {}", name, checked.error().message);
    }
  }
  return type->check != nullptr ? type->check(settings) : SourceCheck();
}

}  // namespace

const SourceType* find_source_type(std::string_view name) {
  const auto found = std::ranges::find(source_types, name, &SourceType::name);
  return found == source_types.end() ? nullptr : *found;
}

std::vector<std::string> source_type_names() {
  std::vector<std::string> names;
  names.reserve(source_types.size());
  for (const SourceType* type : source_types) names.emplace_back(type->name);
  return names;
}

std::span<const SourceKey> source_keys(std::string_view type) {
  const SourceType* found = find_source_type(type);
  return found != nullptr ? found->keys : std::span<const SourceKey>();
}

bool source_reads_host(std::string_view type) {
  const SourceType* found = find_source_type(type);
  return found != nullptr && found->reads_host;
}

std::string lifetime_of_value(const SourceSettings& settings) {
  const SourceType* type = find_source_type(settings.type);
  if (type != nullptr && type->lifetime != nullptr) return type->lifetime(settings);
  return "a stored secret, which outlives the session";
}

SourceCheck check_source(const SourceSettings& settings) {
  return check_source_at(settings, 1);
}

bool has_key(const SourceSettings& settings, std::string_view key) {
  const std::string name(key);
  return settings.values.contains(name) || settings.lists.contains(name) ||
         settings.maps.contains(name) || settings.secrets.contains(name);
}

std::string text_at(const SourceSettings& settings, const std::string& key,
                    std::string_view otherwise) {
  const auto found = settings.values.find(key);
  return found != settings.values.end() ? found->second : std::string(otherwise);
}

std::vector<std::string> list_at(const SourceSettings& settings, const std::string& key) {
  const auto found = settings.lists.find(key);
  return found != settings.lists.end() ? found->second : std::vector<std::string>();
}

std::map<std::string, std::string> map_at(const SourceSettings& settings, const std::string& key) {
  const auto found = settings.maps.find(key);
  return found != settings.maps.end() ? found->second : std::map<std::string, std::string>();
}

}  // namespace postern

#include "proxy/policy/settings_json.hpp"

#include <algorithm>

#include <boost/json/serialize.hpp>

#include "proxy/core/crypto.hpp"

namespace postern {
namespace {

void drop_empty_members(json::value& value) {
  if (auto* items = value.if_array()) std::ranges::for_each(*items, drop_empty_members);
  auto* members = value.if_object();
  if (members == nullptr) return;
  json::object kept;
  for (auto& member : *members) {
    json::value& inner = member.value();
    drop_empty_members(inner);
    const bool is_empty = inner.is_null() || (inner.is_array() && inner.get_array().empty()) ||
                          (inner.is_object() && inner.get_object().empty());
    if (!is_empty) kept.emplace(member.key(), std::move(inner));
  }
  value = std::move(kept);
}

}  // namespace

std::string digest_of_settings(json::value settings) {
  drop_empty_members(settings);
  // Not `write_json`, to which paths that are not UTF-8 look alike.
  return sha256(json::serialize(settings));
}

}  // namespace postern

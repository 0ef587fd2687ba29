// Every JSON document that Postern stores has a `version`.
#pragma once

#include "proxy/core/json.hpp"

namespace postern {

inline Result<> check_version(const json::value& document, std::uint64_t known) {
  const json::value* given =
      document.is_object() ? document.get_object().if_contains("version") : nullptr;
  const auto version = from_json<std::uint64_t>(given != nullptr ? *given : json::value());
  if (!version) return fail("it has no format version");
  if (*version == known) return {};
  return fail("it has format version {}, and this Postern reads version {}", *version, known);
}

inline Result<json::value> parse_versioned(std::string_view text, std::uint64_t known) {
  auto document = parse_json(text);
  if (!document) return document;
  if (auto checked = check_version(*document, known); !checked) return pass(checked);
  return document;
}

}  // namespace postern

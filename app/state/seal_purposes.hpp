// What the supervisor seals. A secret opens only in the place that it was sealed for.
#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>

namespace postern {

inline std::string session_seal_purpose(std::string_view id) {
  return fmt::format("session {}", id);
}

inline std::string tenant_seal_purpose(std::string_view tenant, std::string_view name) {
  return fmt::format("credential {}/{}", tenant, name);
}

}  // namespace postern

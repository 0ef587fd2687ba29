#include "sandbox-glue/secrets/cover.hpp"

#include "sandbox-glue/secrets/find.hpp"

namespace postern::view {

bool may_hold_secrets(std::string_view name) {
  return secret_format_of(name).has_value();
}

bool holds_secrets(std::string_view name, std::string_view text) {
  const auto format = secret_format_of(name);
  return format && !find_secrets(*format, text).empty();
}

}  // namespace postern::view

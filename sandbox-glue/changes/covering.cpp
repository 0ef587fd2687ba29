#include "sandbox-glue/changes/covering.hpp"

#include <algorithm>

#include "sandbox-glue/changes/text_diff.hpp"

namespace postern::view {

std::string covered_text(const ProjectSecrets& secrets, const Path& place, std::string_view text) {
  const auto format = format_at(place);
  return format ? with_placeholders(text, real_secrets_in(secrets.key(), *format, text))
                : std::string(text);
}

bool lacks_a_secret_of(const ProjectSecrets& secrets, const Path& place, std::string_view before,
                       std::string_view after) {
  const auto format = format_at(place);
  return format && std::ranges::any_of(real_secrets_in(secrets.key(), *format, before),
                                       [&](const ReplacedSecret& secret) {
                                         return !after.contains(secret.found.span.in(before));
                                       });
}

Result<std::string> describe_covered(const ProjectSecrets& secrets, const Path& place,
                                     const std::string& name, Content before, Content after) {
  if (const auto format = format_at(place)) {
    const auto known = before.bytes + read_content(place).bytes;
    auto found = real_secrets_in(secrets.key(), *format, after.bytes);
    std::erase_if(found, [&](const ReplacedSecret& secret) {
      return !known.contains(secret.found.span.in(after.bytes));
    });
    after.bytes = with_placeholders(after.bytes, found);
    before.bytes = covered_text(secrets, place, before.bytes);
  }
  return describe_difference(name, before, after);
}

}  // namespace postern::view

#include "sandbox-glue/git/masking.hpp"

#include <unistd.h>

#include "proxy/core/text.hpp"
#include "sandbox-glue/secrets/find.hpp"

namespace postern::view {

Masking masking_of(const GitPlace& place) {
  if (place.role != GitRole::data && place.role != GitRole::held) return std::nullopt;
  const auto name = to_lower(place.name);
  if (name.starts_with("logs/") || name.starts_with("lfs/logs/") || name == "fetch_head") {
    return SecretFormat::text;
  }
  if (place.role != GitRole::held) return std::nullopt;
  const auto own = secret_format_of(place.name.substr(place.name.rfind('/') + 1));
  // Another tool's directory may hold the content of the project's files, as `annex` does.
  for (const auto* folder : {"branches/", "hooks/", "info/", "remotes/"}) {
    if (name.starts_with(folder)) return own.value_or(SecretFormat::text);
  }
  return name.contains('/') ? Masking() : own.value_or(SecretFormat::git_config);
}

std::string masked_text(SecretFormat format, std::string_view text) {
  std::string masked(text);
  for (const auto& secret : find_secrets(format, text)) {
    for (auto at = secret.span.begin; at < secret.span.end; ++at) {
      if (masked[at] != '\n') masked[at] = '*';
    }
  }
  return masked;
}

Answer<std::string> read_masked(SecretFormat format, int file, off_t offset, std::size_t size) {
  // More than a URL or a private key needs to be known for one.
  constexpr std::size_t margin = 16 << 10U;
  const auto lead = std::min(static_cast<std::size_t>(offset), margin);
  std::string text(lead + size + margin, '\0');
  const auto got = ::pread(file, text.data(), text.size(), offset - static_cast<off_t>(lead));
  if (got < 0) return refuse();
  text.resize(static_cast<std::size_t>(got));
  return masked_text(format, text).substr(std::min(lead, text.size()), size);
}

}  // namespace postern::view

// Puts placeholders into a text, and the real values back. These depend on their arguments alone.
#pragma once

#include <span>

#include "proxy/core/result.hpp"
#include "sandbox-glue/secrets/find.hpp"

namespace postern::view {

struct ReplacedSecret {
  FoundSecret found;
  std::string placeholder;
};

// Nothing if it is a placeholder.
std::optional<std::string> stand_in_for(const Secret& key, const FoundSecret& secret);
// Those that are not this key's placeholders already.
std::vector<ReplacedSecret> real_secrets_in(const Secret& key, SecretFormat format,
                                            std::string_view text);
// Every other byte stays.
std::string with_placeholders(std::string_view text, std::span<const ReplacedSecret> secrets);

// Both of those. Nothing if the text holds no secret.
std::optional<std::string> cover_text(const Secret& key, SecretFormat format,
                                      std::string_view text);

// `edited`, with the values of `real` for their placeholders. A value goes back only where `real`
// has it: under the same name and section, for the same host, within the same text. A copy of a
// placeholder elsewhere stays one. Fails if a value would be lost to a placeholder, or if a new
// line could pass one on to another variable.
Result<std::string> restore_text(const Secret& key, SecretFormat format, std::string_view real,
                                 std::string_view edited);

}  // namespace postern::view

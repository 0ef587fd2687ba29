// Guesses at what is secret, from a name or from a value's looks.
#pragma once

#include <string_view>

namespace postern::view {

// Such as `DB_PASSWORD` or `refreshToken`. Under a vaguer name, such as `CACHE_KEY`, the value must
// look random too.
bool is_secret_by_name(std::string_view name, std::string_view value);
// Meant for browsers, such as `NEXT_PUBLIC_KEY`.
bool is_public_name(std::string_view name);
// Empty, a sample's filler, a path, or a reference to a variable.
bool is_harmless_value(std::string_view value);
// Long, and not made of words, so that no text has it by chance.
bool looks_random(std::string_view value);
// Takes a host with or without its port.
bool is_loopback_host(std::string_view authority);

// Whether a package manager's settings hold a token or a password.
bool holds_credential(std::string_view settings);

}  // namespace postern::view

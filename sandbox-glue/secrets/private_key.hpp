// Private keys in PEM, and keys that can stand in for them.
#pragma once

#include <optional>

#include "proxy/core/secret.hpp"
#include "sandbox-glue/secrets/formats.hpp"

namespace postern::view {

// The base64 between a private key's BEGIN and END lines.
struct PemBody {
  TextSpan span;
  std::string label;
  std::string base64;
  std::string line_break;  // as the text writes it, which may be `\n` in two characters
  std::size_t width = 0;
  bool gets_valid_key = true;

  std::string wrapped(std::string_view other_base64) const;
  // One line that has some of the private part.
  std::string_view telling_line() const;
};

std::vector<PemBody> private_keys_in(std::string_view text);

// In base64: a valid key of the same type and encoding, which depends on `key` alone. For RSA it
// has 2,048 bits. Nothing for a key that is encrypted or in OpenSSH's or PGP's format.
std::optional<std::string> stand_in_key(const Secret& key, const PemBody& body);

}  // namespace postern::view

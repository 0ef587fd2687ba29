// SSH's forms of keys and signatures, over OpenSSL. libssh 0.10 signs nothing but its own logins.
#pragma once

#include <initializer_list>

#include "broker/x509.hpp"

namespace postern::ssh_key {

// Each with its length before it.
std::string strings(std::initializer_list<std::string_view> pieces);
// Base64 in lines, between `-----BEGIN LABEL-----` and its end.
std::string armored(std::string_view label, std::string_view bytes);

// `key` is a public key in the wire form. The type also begins a signature.
std::string_view type_of(std::string_view key);
std::string fingerprint(std::string_view key);
// `TYPE BASE64`
std::string line_of(std::string_view key);
bool is_rsa(std::string_view key);
bool is_certificate(std::string_view key);

// The values are the agent protocol's flags. Other types of key have one digest each.
enum class RsaDigest : std::uint8_t { none = 0, sha256 = 2, sha512 = 4 };

class Private {
 public:
  // Ed25519, ECDSA or RSA, in OpenSSH's format or PEM. An error repeats none of the text.
  static Result<Private> parse(std::string_view text);
  // The same for the same `parent`, about which it tells nothing.
  static Private derive_host_key(const EVP_PKEY& parent);

  const std::string& public_key() const { return public_key_; }
  std::string sign(std::string_view data, RsaDigest digest) const;
  // Of an Ed25519 key, in OpenSSH's format.
  Secret to_text() const;

 private:
  Private(x509::Key key, std::string public_key)
      : key_(std::move(key)), public_key_(std::move(public_key)) {}

  x509::Key key_;
  std::string public_key_;
};

}  // namespace postern::ssh_key

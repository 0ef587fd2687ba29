// A private key that signs JSON Web Tokens: RS256 with RSA, ES256 with P-256.
#pragma once

#include "broker/x509.hpp"
#include "proxy/core/json.hpp"

namespace postern {

class SigningKey {
 public:
  static Result<SigningKey> parse(const Secret& pem);
  // A new RSA key, which every OpenID consumer accepts.
  static Secret generate_pem();

  std::string_view algorithm() const;
  // The members of its public JWK that RFC 7638 hashes, and their hash.
  json::object public_jwk() const;
  std::string thumbprint() const;

  // The token has no `kid` if `key_id` is empty.
  Secret sign(const json::object& claims, std::string_view key_id) const;

 private:
  explicit SigningKey(x509::Key key) : key_(std::move(key)) {}
  x509::Key key_;
};

// As the claims of a token count time.
std::int64_t epoch_seconds(WallTime time);

}  // namespace postern

#include "broker/signing_key.hpp"

#include <openssl/core_names.h>
#include <openssl/ec.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/ensure.hpp"

namespace postern {
namespace {

constexpr int p256_bytes = 32;

std::string big_endian(const BIGNUM& number, int size) {
  std::string bytes(static_cast<std::size_t>(size), '\0');
  ensure(BN_bn2binpad(&number, reinterpret_cast<unsigned char*>(bytes.data()), size) == size,
         "a key's number fits");
  return bytes;
}

// With no `size`, in as few bytes as it takes.
std::string jwk_number(const EVP_PKEY& key, const char* name, int size = 0) {
  BIGNUM* found = nullptr;
  ensure(EVP_PKEY_get_bn_param(&key, name, &found) == 1, "a key has its public numbers");
  const CPtr<BIGNUM, BN_free> number(found);
  return to_base64url(big_endian(*number, size > 0 ? size : BN_num_bytes(number.get())));
}

// OpenSSL gives DER, where a token has the two numbers side by side.
std::string concatenated_signature(std::string_view der) {
  const auto* at = reinterpret_cast<const unsigned char*>(der.data());
  const CPtr<ECDSA_SIG, ECDSA_SIG_free> pair(
      d2i_ECDSA_SIG(nullptr, &at, static_cast<long>(der.size())));
  ensure(pair != nullptr, "OpenSSL reads its own signature");
  return big_endian(*ECDSA_SIG_get0_r(pair.get()), p256_bytes) +
         big_endian(*ECDSA_SIG_get0_s(pair.get()), p256_bytes);
}

}  // namespace

Result<SigningKey> SigningKey::parse(const Secret& pem) {
  auto key = x509::parse_private_key(pem.reveal());
  if (!key) return fail("it is not a private key in PEM form without a passphrase");
  if (!x509::is_strong_rsa(*key) && !x509::is_p256(*key)) {
    return fail("it must be a P-256 key, or an RSA key of at least {} bits", x509::least_rsa_bits);
  }
  return SigningKey(std::move(key));
}

Secret SigningKey::generate_pem() {
  const x509::Key key(
      EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{x509::least_rsa_bits}));
  ensure(key != nullptr, "OpenSSL makes RSA keys");
  return x509::private_pem(*key);
}

std::string_view SigningKey::algorithm() const {
  return x509::is_p256(*key_) ? "ES256" : "RS256";
}

json::object SigningKey::public_jwk() const {
  if (x509::is_p256(*key_)) {
    return {{"crv", "P-256"},
            {"kty", "EC"},
            {"x", jwk_number(*key_, OSSL_PKEY_PARAM_EC_PUB_X, p256_bytes)},
            {"y", jwk_number(*key_, OSSL_PKEY_PARAM_EC_PUB_Y, p256_bytes)}};
  }
  return {{"e", jwk_number(*key_, OSSL_PKEY_PARAM_RSA_E)},
          {"kty", "RSA"},
          {"n", jwk_number(*key_, OSSL_PKEY_PARAM_RSA_N)}};
}

std::string SigningKey::thumbprint() const {
  return to_base64url(sha256(write_json(public_jwk())));
}

Secret SigningKey::sign(const json::object& claims, std::string_view key_id) const {
  json::object header{{"alg", algorithm()}, {"typ", "JWT"}};
  if (!key_id.empty()) header["kid"] = key_id;
  std::string token = to_base64url(write_json(header)) + '.' + to_base64url(write_json(claims));
  auto signature = x509::signature_of(token, *key_, EVP_sha256());
  if (x509::is_p256(*key_)) signature = concatenated_signature(signature);
  token.append(".").append(to_base64url(signature));
  return Secret::take(token);
}

std::int64_t epoch_seconds(WallTime time) {
  return std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
}

}  // namespace postern

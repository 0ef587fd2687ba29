// Keys and certificates, in the few forms that the CA needs.
#pragma once

#include <vector>

#include <openssl/evp.h>
#include <openssl/x509.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/names/destination.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/time.hpp"

namespace postern::x509 {

using Key = CPtr<EVP_PKEY, EVP_PKEY_free>;
using Certificate = CPtr<X509, X509_free>;

struct Validity {
  WallTime from;
  WallTime until;
};

inline constexpr int least_rsa_bits = 2048;

Key make_p256_key();
bool is_strong_rsa(const EVP_PKEY& key);
bool is_p256(const EVP_PKEY& key);

// `digest` is null for Ed25519, which has its own.
std::string signature_of(std::string_view message, EVP_PKEY& key, const EVP_MD* digest);

// Each gives null or nothing for what it can't read. None ever asks for a passphrase.
Key parse_private_key(std::string_view pem);
Key parse_public_key(std::string_view pem);
std::vector<Certificate> parse_certificates(std::string_view pem);

std::string to_pem(const X509& certificate);
Secret private_pem(const EVP_PKEY& key);
Validity validity_of(const X509& certificate);

// Its name follows from the key, so roots of one key can stand in for each other.
Result<Certificate> make_root(EVP_PKEY& key, Validity validity);
Result<Certificate> make_leaf(const Host& host, EVP_PKEY& key, Validity validity, X509& issuer,
                              EVP_PKEY& issuer_key);

}  // namespace postern::x509

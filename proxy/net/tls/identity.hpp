#pragma once

#include <memory>
#include <vector>

#include <openssl/ssl.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/result.hpp"
#include "proxy/core/secret.hpp"

namespace postern {

// A leaf, then its intermediates.
using CertificateChain = std::vector<CPtr<X509, X509_free>>;
// Empty if the text has none.
CertificateChain read_certificate_chain(std::string_view pem);

// A client certificate with its key. A connection that has shown one serves only its requests.
class ClientIdentity {
 public:
  // Certificates in `key_pem` count before `chain_pem`, so that a source can rotate both.
  static Result<std::shared_ptr<const ClientIdentity>> parse(std::string_view chain_pem,
                                                             const Secret& key_pem);
  bool give_to(SSL* ssl) const;

 private:
  CertificateChain chain_;
  CPtr<EVP_PKEY, EVP_PKEY_free> key_;
};

}  // namespace postern

#pragma once

#include <string>
#include <vector>

#include <openssl/x509.h>

#include "proxy/core/c_ptr.hpp"

namespace postern {

// Trusted certificates, each decoded only once a chain names it: decoding a distribution's whole
// bundle takes OpenSSL 3.0 longer than all the rest of `postern run`.
class Roots {
 public:
  explicit Roots(std::string pem) : pem_(std::move(pem)) {}

  // Adds to `store` every root that could vouch for `certificate`.
  void supply(X509* certificate, X509_STORE* store);

 private:
  struct Root {
    CPtr<X509_NAME, X509_NAME_free> subject;
    std::string der;  // empty once supplied
  };
  void index();
  void supply_named(const X509_NAME* subject, X509_STORE* store);

  std::string pem_;  // empty once indexed
  std::vector<Root> roots_;
};

}  // namespace postern

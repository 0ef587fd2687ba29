#include "proxy/net/tls/roots.hpp"

#include <utility>

#include <openssl/err.h>

#include "proxy/core/encoding.hpp"

namespace postern {
namespace {

// Steps over version, serial number, algorithm, issuer and validity (RFC 5280, section 4.1).
X509_NAME* decode_subject(std::string_view der) {
  const auto* at = reinterpret_cast<const unsigned char*>(der.data());
  const auto* const end = at + der.size();
  long length = 0;
  int tag = 0;
  int tag_class = 0;
  const auto enter = [&] {
    return (ASN1_get_object(&at, &length, &tag, &tag_class, end - at) & 0x80) == 0;
  };
  for (int depth = 0; depth < 2; ++depth) {
    if (!enter()) return nullptr;
  }
  for (int skipped = 0; skipped < 4; at += length) {
    if (!enter()) return nullptr;
    if (tag_class == V_ASN1_UNIVERSAL) ++skipped;  // the version is optional, and tagged
  }
  return d2i_X509_NAME(nullptr, &at, end - at);
}

}  // namespace

void Roots::index() {
  constexpr std::string_view begin = "-----BEGIN CERTIFICATE-----";
  const std::string pem = std::exchange(pem_, {});
  for (auto at = pem.find(begin); at != std::string::npos; at = pem.find(begin, at)) {
    at += begin.size();
    std::string encoded = pem.substr(at, pem.find('-', at) - at);
    std::erase_if(encoded, [](char c) { return c <= ' '; });
    Root root{.der = from_base64(encoded).value_or("")};
    root.subject.reset(decode_subject(root.der));
    if (root.subject) roots_.push_back(std::move(root));
  }
}

void Roots::supply(X509* certificate, X509_STORE* store) {
  ERR_set_mark();
  if (!pem_.empty()) index();
  supply_named(X509_get_subject_name(certificate), store);
  supply_named(X509_get_issuer_name(certificate), store);
  ERR_pop_to_mark();
}

void Roots::supply_named(const X509_NAME* subject, X509_STORE* store) {
  for (auto& root : roots_) {
    if (root.der.empty() || X509_NAME_cmp(root.subject.get(), subject) != 0) continue;
    const std::string der = std::exchange(root.der, {});
    const auto* at = reinterpret_cast<const unsigned char*>(der.data());
    const CPtr<X509, X509_free> decoded(d2i_X509(nullptr, &at, static_cast<long>(der.size())));
    if (decoded) X509_STORE_add_cert(store, decoded.get());
  }
}

}  // namespace postern

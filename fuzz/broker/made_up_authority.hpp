// One CA for both sides of the proxy: it issues the proxy's leaves and those of the origins.
#pragma once

#include <map>

#include "broker/party.hpp"
#include "broker/x509.hpp"

namespace postern {

class MadeUpAuthority {
 public:
  MadeUpAuthority() { SSL_CTX_set_alpn_select_cb(context_.get(), choose_protocol, nullptr); }

  std::string root_pem() const { return x509::to_pem(*root_); }
  x509::Certificate issue(const Host& host, EVP_PKEY& key) const {
    return x509::make_leaf(host, key, validity_, *root_, *key_).value();
  }

  Party::Tls client(const std::string& server_name, bool http2) const {
    Party::Tls tls(SSL_new(context_.get()));
    SSL_set_tlsext_host_name(tls.get(), server_name.c_str());
    if (http2) SSL_set_alpn_protos(tls.get(), http2_only.data(), http2_only.size());
    SSL_set_connect_state(tls.get());
    return tls;
  }

  Party::Tls origin(std::string_view host, bool http2) {
    auto& leaf = origin_leaves_[host];
    if (!leaf) leaf = issue(Host::parse(host).value(), *key_);
    Party::Tls tls(SSL_new(context_.get()));
    SSL_use_cert_and_key(tls.get(), leaf.get(), key_.get(), nullptr, 1);
    SSL_set_app_data(tls.get(), http2 ? this : nullptr);
    SSL_set_accept_state(tls.get());
    return tls;
  }

 private:
  static constexpr std::array<unsigned char, 3> http2_only{2, 'h', '2'};

  static int choose_protocol(SSL* tls, const unsigned char** chosen, unsigned char* length,
                             const unsigned char* offers, unsigned /*size*/, void* /*unused*/) {
    if (SSL_get_app_data(tls) == nullptr) return SSL_TLSEXT_ERR_NOACK;
    *length = offers[0];
    *chosen = offers + 1;
    return SSL_TLSEXT_ERR_OK;
  }

  x509::Validity validity_{wall_now() - std::chrono::days(1), wall_now() + std::chrono::days(30)};
  x509::Key key_ = x509::make_p256_key();
  x509::Certificate root_ = x509::make_root(*key_, validity_).value();
  CPtr<SSL_CTX, SSL_CTX_free> context_{SSL_CTX_new(TLS_method())};
  std::map<std::string_view, x509::Certificate> origin_leaves_;
};

}  // namespace postern

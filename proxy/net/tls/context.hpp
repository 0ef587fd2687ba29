// The TLS settings of each side. They belong to one thread.
#pragma once

#include <vector>

#include "proxy/core/names/destination.hpp"
#include "proxy/net/tls/identity.hpp"
#include "proxy/net/tls/roots.hpp"
#include "proxy/net/tls/stream.hpp"

namespace postern {

using SslContextPtr = CPtr<SSL_CTX, SSL_CTX_free>;

// The protocols that one side offers or accepts.
enum class Alpn { http1, http1_or_http2, postgres };

// The PEM text of `files`, or with none of OpenSSL's default bundle. Some may be directories.
Result<std::string> read_system_roots(const std::vector<std::string>& files);

// Toward origins.
class ClientTls {
 public:
  // A failure for want of a root names `roots_key`, a literal.
  explicit ClientTls(std::string roots_pem, std::string_view roots_key = "network.ca_file")
      : roots_(std::move(roots_pem)), roots_key_(roots_key) {}
  ClientTls(const ClientTls&) = delete;
  ClientTls& operator=(const ClientTls&) = delete;

  // Succeeds only if the peer's certificate is valid for `host`. Only such a peer is shown
  // `identity`. Has no time limit of its own.
  Task<Result<std::unique_ptr<TlsStream>>> connect(std::unique_ptr<Stream> lower, Host host,
                                                   Alpn offer,
                                                   const ClientIdentity* identity = nullptr);

 private:
  SSL_CTX* context();

  Roots roots_;
  std::string_view roots_key_;
  SslContextPtr context_;  // made at the first connection, and points to `roots_`
};

// Toward sandboxes. All leaves share one key, which never leaves this object.
class ServerTls {
 public:
  ServerTls();

  std::string public_key_pem() const;
  static Result<std::shared_ptr<const CertificateChain>> parse_chain(std::string_view pem);

  // The handshake is still to be done. A ticket resumes only under the `scope` that it came from.
  std::unique_ptr<TlsStream> accept(std::unique_ptr<Stream> lower, const CertificateChain& chain,
                                    std::string_view scope, Alpn accepted);

 private:
  SslContextPtr context_;
  CPtr<EVP_PKEY, EVP_PKEY_free> key_;
};

}  // namespace postern

#pragma once

#include <memory>

#include <openssl/ssl.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/io/stream.hpp"

namespace postern {

using SslPtr = CPtr<SSL, SSL_free>;

// TLS over another stream, starting with whatever that has already received.
class TlsStream final : public Stream {
 public:
  // `ssl` comes from a `ClientTls` or a `ServerTls`.
  TlsStream(std::unique_ptr<Stream> lower, SslPtr ssl);

  Task<Result<>> handshake();
  // Empty if none was agreed.
  std::string_view alpn() const;
  // The channel binding tls-server-end-point (RFC 5929). Empty if the certificate has none.
  std::string server_end_point() const;

  Result<Received> receive_now() override;
  void send(std::string_view bytes) override;
  void finish_sending() override;
  bool ended_cleanly() const override { return notified_; }
  void push() override;
  void shrink() override;
  Socket& socket() override { return lower_->socket(); }

 private:
  bool decrypt();
  void encrypt(std::string_view bytes);
  void encrypt_gathered();
  Error describe_failure() const;
  Error blame_client_certificate(Error error) const;

  std::unique_ptr<Stream> lower_;
  SslPtr ssl_;
  MemoryCharge state_charge_;
  MemoryCharge record_charge_;  // while OpenSSL holds a part of one
  Buffer gathered_;             // small writes share one record
  EndOfTurn pusher_{[this] { push(); }};
  std::optional<Error> failure_;
  bool notified_ = false;
  bool has_had_data_ = false;
};

}  // namespace postern

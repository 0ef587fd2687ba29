// A non-blocking socket that does CONNECT and TLS, and then carries a protocol.
#pragma once

#include <openssl/ssl.h>

#include "protocol.hpp"

namespace postern::load {

using TlsContext = std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)>;

// Offers only TLS 1.3, AES-128-GCM and X25519, verifies the server, and never resumes.
TlsContext make_tls_context(const Plan& plan);

class Descriptor {
 public:
  // Takes the result of the system call `call`, which must have succeeded.
  Descriptor(int number, const char* call);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();
  int get() const { return number_; }

 private:
  int number_;
};

[[noreturn]] void fail_with_errno(const std::string& call);

class Connection {
 public:
  Connection(const Plan& plan, const Route& route, SSL_CTX* tls, Protocol::Done done);

  int descriptor() const { return socket_.get(); }
  void request(Exchange exchange) { protocol_->request(exchange); }
  // Goes on until the socket would block, so it suits edge-triggered polling.
  void advance();
  void flush();
  void say_goodbye();

 private:
  enum class Stage { asking, awaiting_tunnel, handshake, open };

  void ask_for_tunnel();
  void await_tunnel();
  void shake_hands();
  void read();
  void require_would_block(int result, const std::string& step);

  const Plan& plan_;
  Descriptor socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_;
  std::unique_ptr<Protocol> protocol_;
  Stage stage_;
  std::string tunnel_reply_;
};

}  // namespace postern::load

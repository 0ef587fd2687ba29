#include "connection.hpp"

#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include <openssl/err.h>

namespace postern::load {
namespace {

std::string_view alpn_of(const Plan& plan) {
  return plan.http2 ? "h2" : "http/1.1";
}

}  // namespace

void fail_with_errno(const std::string& call) {
  throw Failure(call + ": " + std::strerror(errno));
}

TlsContext make_tls_context(const Plan& plan) {
  TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX* tls = context.get();
  const auto alpn = static_cast<char>(alpn_of(plan).size()) + std::string(alpn_of(plan));
  if (tls == nullptr || SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256") != 1 ||
      SSL_CTX_set1_groups_list(tls, "X25519") != 1 ||
      SSL_CTX_set1_sigalgs_list(tls, "ECDSA+SHA256") != 1 ||
      SSL_CTX_set_alpn_protos(tls, reinterpret_cast<const unsigned char*>(alpn.data()),
                              static_cast<unsigned>(alpn.size())) != 0 ||
      SSL_CTX_load_verify_file(tls, plan.ca_file.c_str()) != 1) {
    throw Failure("cannot set up TLS with the roots in " + plan.ca_file);
  }
  SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_read_ahead(tls, 1);
  // With thousands of connections, large buffers would cost the generator more than they save.
  if (plan.connections <= 64) SSL_CTX_set_default_read_buffer_len(tls, std::size_t{96} * 1024);
  return context;
}

Descriptor::Descriptor(int number, const char* call) : number_(number) {
  if (number < 0) fail_with_errno(call);
}

Descriptor::~Descriptor() {
  close(number_);
}

Connection::Connection(const Plan& plan, const Route& route, SSL_CTX* tls, Protocol::Done done)
    : plan_(plan),
      socket_(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket"),
      tls_(SSL_new(tls), SSL_free),
      protocol_((plan.http2 ? speak_http2 : speak_http1)(plan, route, std::move(done))),
      stage_(plan.connect ? Stage::asking : Stage::handshake) {
  const int on = 1;
  setsockopt(descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const auto* address = reinterpret_cast<const sockaddr*>(&route.address);
  if (connect(descriptor(), address, sizeof route.address) != 0 && errno != EINPROGRESS) {
    fail_with_errno("connect");
  }
  if (!tls_ || SSL_set_fd(tls_.get(), descriptor()) != 1 ||
      SSL_set_tlsext_host_name(tls_.get(), plan.host.c_str()) != 1 ||
      SSL_set1_host(tls_.get(), plan.host.c_str()) != 1) {
    throw Failure("cannot start TLS");
  }
}

void Connection::advance() {
  if (stage_ == Stage::asking) ask_for_tunnel();
  if (stage_ == Stage::awaiting_tunnel) await_tunnel();
  if (stage_ == Stage::handshake) shake_hands();
  if (stage_ == Stage::open) read();
  flush();
}

void Connection::flush() {
  if (stage_ != Stage::open) return;
  for (auto bytes = protocol_->output(); !bytes.empty(); bytes = protocol_->output()) {
    std::size_t count = 0;
    const int result = SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &count);
    if (result != 1) return require_would_block(result, "writing");
    protocol_->sent(count);
  }
}

void Connection::say_goodbye() {
  SSL_shutdown(tls_.get());
  ERR_clear_error();
}

void Connection::ask_for_tunnel() {
  const auto target = plan_.host + ":443";
  const auto head = "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n\r\n";
  const auto count = send(descriptor(), head.data(), head.size(), 0);
  if (count < 0 && errno == EAGAIN) return;
  if (count != std::ssize(head)) fail_with_errno("sending CONNECT");
  stage_ = Stage::awaiting_tunnel;
}

void Connection::await_tunnel() {
  std::array<char, 1024> buffer;
  while (!tunnel_reply_.contains("\r\n\r\n")) {
    const auto count = recv(descriptor(), buffer.data(), buffer.size(), 0);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) throw Failure("the connection ended before the reply to CONNECT");
    tunnel_reply_.append(buffer.data(), static_cast<std::size_t>(count));
  }
  if (!tunnel_reply_.starts_with("HTTP/1.1 200") && !tunnel_reply_.starts_with("HTTP/1.0 200")) {
    throw Failure("CONNECT was refused: " + tunnel_reply_);
  }
  stage_ = Stage::handshake;
}

void Connection::shake_hands() {
  const int result = SSL_connect(tls_.get());
  if (result != 1) return require_would_block(result, "the TLS handshake");
  const unsigned char* chosen = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(tls_.get(), &chosen, &size);
  if (plan_.http2 && size == 0) throw Failure("the server did not choose HTTP/2");
  stage_ = Stage::open;
}

void Connection::read() {
  static std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> buffer;
  while (true) {
    std::size_t count = 0;
    const int result = SSL_read_ex(tls_.get(), buffer.data(), buffer.size(), &count);
    if (result != 1) return require_would_block(result, "reading");
    protocol_->receive({buffer.data(), count});
  }
}

void Connection::require_would_block(int result, const std::string& step) {
  const int error = SSL_get_error(tls_.get(), result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return;
  if (error == SSL_ERROR_SYSCALL) fail_with_errno(step);
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw Failure(step + ": " + (reason != nullptr ? reason : "the other side closed"));
}

}  // namespace postern::load

#include "proxy/net/tls/stream.hpp"

#include <algorithm>

#include <openssl/err.h>

#include "proxy/core/ensure.hpp"
#include "proxy/core/limits.hpp"

namespace postern {
namespace {

constexpr std::size_t tls_record_bytes = SSL3_RT_MAX_PLAIN_LENGTH;
// About what OpenSSL holds while it waits for the peer's next flight.
constexpr std::size_t handshake_state_bytes = 64 * limits::kib;
// And afterwards. A client keeps its peer's certificates.
constexpr std::size_t server_state_bytes = 16 * limits::kib;
constexpr std::size_t client_state_bytes = 28 * limits::kib;
// Reading can queue alerts, which a peer that never reads must not pile up.
constexpr std::size_t unread_output_limit = 32 * limits::backlog_bytes;

int read_from_stream(BIO* bio, char* out, std::size_t room, std::size_t* got) {
  Buffer& input = static_cast<Stream*>(BIO_get_data(bio))->input();
  BIO_clear_retry_flags(bio);
  *got = input.view().copy(out, room);
  input.consume(*got);
  if (*got == 0) BIO_set_retry_read(bio);
  return *got > 0 ? 1 : 0;
}

int write_to_stream(BIO* bio, const char* bytes, std::size_t size, std::size_t* written) {
  static_cast<Stream*>(BIO_get_data(bio))->send({bytes, size});
  *written = size;
  return 1;
}

const BIO_METHOD* stream_bio_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
    BIO_meth_set_read_ex(made, read_from_stream);
    BIO_meth_set_write_ex(made, write_to_stream);
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made;
  }();
  return method;
}

}  // namespace

TlsStream::TlsStream(std::unique_ptr<Stream> lower, SslPtr ssl)
    : lower_(std::move(lower)),
      ssl_(std::move(ssl)),
      state_charge_(SSL_is_server(ssl_.get()) == 1 ? server_state_bytes : client_state_bytes) {
  BIO* bio = BIO_new(stream_bio_method());
  ensure(bio != nullptr, "there is memory for TLS");
  BIO_set_data(bio, lower_.get());
  SSL_set_bio(ssl_.get(), bio, bio);
}

Task<Result<>> TlsStream::handshake() {
  const MemoryCharge charge(handshake_state_bytes);
  while (true) {
    ERR_clear_error();
    const int status = SSL_do_handshake(ssl_.get());
    if (status == 1) co_return {};
    if (SSL_get_error(ssl_.get(), status) != SSL_ERROR_WANT_READ) {
      failure_ = describe_failure();
      lower_->push();  // the alert
      co_return std::unexpected(*failure_);
    }
    auto received = co_await lower_->receive();
    if (received == Received::end) received = fail("the connection closed during the handshake");
    if (!received) co_return std::unexpected(blame_client_certificate(received.error()));
  }
}

std::string_view TlsStream::alpn() const {
  const unsigned char* name = nullptr;
  unsigned length = 0;
  SSL_get0_alpn_selected(ssl_.get(), &name, &length);
  return {reinterpret_cast<const char*>(name), length};
}

std::string TlsStream::server_end_point() const {
  X509* certificate = SSL_is_server(ssl_.get()) == 1 ? SSL_get_certificate(ssl_.get())
                                                     : SSL_get0_peer_certificate(ssl_.get());
  int signed_with = NID_undef;
  if (certificate != nullptr) {
    X509_get_signature_info(certificate, &signed_with, nullptr, nullptr, nullptr);
  }
  const bool is_weak = signed_with == NID_md5 || signed_with == NID_sha1;
  const EVP_MD* algorithm = EVP_get_digestbynid(is_weak ? NID_sha256 : signed_with);
  std::string hash(EVP_MAX_MD_SIZE, '\0');
  unsigned length = 0;
  if (algorithm != nullptr) {
    X509_digest(certificate, algorithm, reinterpret_cast<unsigned char*>(hash.data()), &length);
  }
  ERR_clear_error();
  return hash.substr(0, length);
}

Result<Received> TlsStream::receive_now() {
  while (true) {
    if (decrypt()) return Received::data;
    if (failure_) return std::unexpected(*failure_);
    if (notified_) return Received::end;
    if (socket().backlog() > unread_output_limit) return fail("the peer sends but does not read");
    auto received = lower_->receive_now();
    if (!received) return std::unexpected(blame_client_certificate(received.error()));
    const bool is_cut = received == Received::end &&  // "RB": it is reading a record's body
                        std::string_view(SSL_rstate_string(ssl_.get())) == "RB";
    if (is_cut) return fail("it closed within a TLS record");
    if (received != Received::data) return received;
  }
}

// Whether `input` has grown.
bool TlsStream::decrypt() {
  const auto before = input().size();
  if (lower_->input().empty() && SSL_has_pending(ssl_.get()) != 1) return false;
  // Room for all of it, so that nothing is moved in between.
  input().prepare(lower_->input().size() +
                  (SSL_has_pending(ssl_.get()) == 1 ? tls_record_bytes : 0));
  record_charge_ = {};
  while (!failure_ && !notified_ &&
         (!lower_->input().empty() || SSL_has_pending(ssl_.get()) == 1)) {
    const auto room = input().prepare(1);
    std::size_t got = 0;
    if (SSL_read_ex(ssl_.get(), room.data(), room.size(), &got) == 1) {
      input().commit(got);
      has_had_data_ = true;
      continue;
    }
    const int cause = SSL_get_error(ssl_.get(), 0);
    if (cause == SSL_ERROR_WANT_READ) {
      record_charge_ = MemoryCharge(tls_record_bytes);
      break;
    }
    notified_ = cause == SSL_ERROR_ZERO_RETURN;
    if (!notified_) failure_ = describe_failure();
  }
  lower_->shrink();
  return input().size() > before;
}

void TlsStream::send(std::string_view bytes) {
  if (!gathered_.empty() || bytes.size() < tls_record_bytes) {
    const auto part = bytes.substr(0, tls_record_bytes - gathered_.size());
    gathered_.append(part);
    bytes.remove_prefix(part.size());
    if (gathered_.size() == tls_record_bytes) encrypt_gathered();
  }
  const auto whole_records = bytes.size() - bytes.size() % tls_record_bytes;
  encrypt(bytes.substr(0, whole_records));
  if (whole_records < bytes.size()) gathered_.append(bytes.substr(whole_records));
  pusher_.schedule();
}

void TlsStream::encrypt(std::string_view bytes) {
  if (bytes.empty() || failure_) return;
  std::size_t written = 0;
  if (SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &written) != 1) {
    failure_ = describe_failure();
  }
}

void TlsStream::encrypt_gathered() {
  encrypt(gathered_.view());
  gathered_.consume(gathered_.size());
}

void TlsStream::push() {
  encrypt_gathered();
  gathered_.release_if_empty();
  lower_->push();
}

void TlsStream::finish_sending() {
  encrypt_gathered();
  if (!failure_ && SSL_shutdown(ssl_.get()) < 0) ERR_clear_error();
  lower_->finish_sending();
}

void TlsStream::shrink() {
  Stream::shrink();
  lower_->shrink();
}

Error TlsStream::describe_failure() const {
  const auto code = ERR_peek_error();
  const char* reason = ERR_reason_error_string(code);
  ERR_clear_error();
  const long verification = SSL_get_verify_result(ssl_.get());
  if (verification != X509_V_OK) {
    return {fmt::format("its certificate is not trusted: {}",
                        X509_verify_cert_error_string(verification))};
  }
  return blame_client_certificate({reason != nullptr ? reason : "TLS failed"});
}

// Only TLS 1.3 has an alert for it, which not every server sends, and which a reset may overtake.
Error TlsStream::blame_client_certificate(Error error) const {
  // A server names signature algorithms only when it asks for a certificate.
  const bool was_asked =
      SSL_is_server(ssl_.get()) == 0 &&
      SSL_get_sigalgs(ssl_.get(), -1, nullptr, nullptr, nullptr, nullptr, nullptr) > 0;
  if (!was_asked || has_had_data_) return error;
  if (SSL_get_certificate(ssl_.get()) != nullptr) {
    return {fmt::format("it did not accept the client certificate ({})", error.message)};
  }
  return {fmt::format(
      "it wants a client certificate; give the host a credential with "
      "`client_certificate`, or a rule with `protocol: tls` if the client has its own ({})",
      error.message)};
}

}  // namespace postern

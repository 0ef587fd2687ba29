// A client or an origin of the proxy, which may go over to TLS.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "net/far_end.hpp"
#include "proxy/core/c_ptr.hpp"

namespace postern {

class Party {
 public:
  using Tls = CPtr<SSL, SSL_free>;

  // What has been received beyond `heard` belongs to the handshake.
  void start_tls(Tls tls) {
    tls_ = std::move(tls);
    SSL_set_bio(tls_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    digest();
  }
  bool speaks_tls() const { return tls_ != nullptr; }

  void send(std::string_view text) {
    unsent_ += text;
    digest();
  }

  // Takes in what has been received, and sends what can be.
  void digest() {
    const auto fresh = std::string_view(socket.received()).substr(digested_);
    digested_ += fresh.size();
    if (!tls_) {
      heard_ += fresh;
      socket.send(std::exchange(unsent_, {}));
      return;
    }
    BIO_write(SSL_get_rbio(tls_.get()), fresh.data(), static_cast<int>(fresh.size()));
    std::array<char, 4096> room;
    std::size_t size = 0;
    while (SSL_read_ex(tls_.get(), room.data(), room.size(), &size) == 1) {
      heard_.append(room.data(), size);
    }
    if (!unsent_.empty() && SSL_write_ex(tls_.get(), unsent_.data(), unsent_.size(), &size) == 1) {
      unsent_.clear();
    }
    while (BIO_read_ex(SSL_get_wbio(tls_.get()), room.data(), room.size(), &size) == 1) {
      socket.send({room.data(), size});
    }
    ERR_clear_error();
  }

  // After decryption.
  const std::string& heard() const { return heard_; }

  FarEnd socket;

 private:
  Tls tls_;
  std::size_t digested_ = 0;
  std::string heard_;
  std::string unsent_;
};

}  // namespace postern

// The server's side of SOCKS5 (RFC 1928), with passwords (RFC 1929). Only CONNECT is served.
#pragma once

#include <optional>
#include <string>

#include "proxy/core/names/destination.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"

namespace postern {

class Socks5Handshake {
 public:
  struct Step {
    std::size_t consumed = 0;  // 0 with nothing else set: more input is needed
    std::string reply;         // to be sent, whatever else is set
    // Set once the handshake is over. A destination is still owed its `socks5_reply`.
    std::optional<Verdict<Destination>> outcome;
    bool wrong_password = false;
  };

  // With a password (any user name), clients must give it. Without one, any is accepted.
  explicit Socks5Handshake(const Secret* password) : password_(password) {}

  // `input` is everything received and not yet consumed.
  Step next(std::string_view input);

 private:
  enum class Stage { greeting, login, request };
  const Secret* password_;
  Stage stage_ = Stage::greeting;
};

// The answer to CONNECT: success for the reasons that allow, else the code that fits.
std::string socks5_reply(Reason reason);

}  // namespace postern

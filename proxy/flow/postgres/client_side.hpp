// Postern as the server that the sandbox's client logs in to.
#pragma once

#include "proxy/flow/connection.hpp"
#include "proxy/wire/postgres/messages.hpp"
#include "proxy/wire/postgres/startup.hpp"

namespace postern::postgres {

// None of its waits has a time limit of its own.
class ClientSide {
 public:
  ClientSide(LiveSession& live, std::unique_ptr<Stream> stream, const Destination& destination)
      : live_(live), stream_(std::move(stream)), destination_(destination) {}

  // Does TLS if the client wants it, and gives its `Startup` or its `CancelRequest`.
  Task<Verdict<Greeting>> greet();
  // By SCRAM if it must be one of `expected`, and then nothing means that it is none of them.
  Task<Verdict<std::optional<Secret>>> take_password(const Startup& startup,
                                                     const std::vector<std::string>& expected);
  // Sends the text as an ErrorResponse, and closes.
  Task<> turn_away(Reason reason, std::string text);

  Stream& stream() { return *stream_; }
  bool has_tls() const { return tls_ != nullptr; }
  // Whether it closed where a client may, as psql does to prompt for a password.
  bool has_left() const { return has_left_; }
  const std::optional<Host>& fronted_name() const { return fronted_name_; }

 private:
  Task<Verdict<Greeting>> receive_greeting();
  Task<Verdict<>> terminate_tls();
  Task<Verdict<std::string>> ask(Authentication step, std::string data);
  Task<Verdict<std::optional<Secret>>> take_proof(const std::vector<std::string>& expected);

  LiveSession& live_;
  std::unique_ptr<Stream> stream_;
  const Destination& destination_;
  const TlsStream* tls_ = nullptr;  // `stream_`, once it is one
  std::optional<Host> fronted_name_;
  bool in_handshake_ = false;
  bool has_left_ = false;
};

}  // namespace postern::postgres

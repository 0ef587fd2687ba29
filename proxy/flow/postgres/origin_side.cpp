#include "proxy/flow/postgres/origin_side.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/postgres/steps.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "proxy/wire/postgres/startup.hpp"

namespace postern::postgres {
namespace {

// One login's answers. Each request is taken only in its turn.
class Responder {
 public:
  Responder(SessionState& state, Dialled& server, const Account& account)
      : state_(state), server_(server), account_(account) {}

  // Gives whether the login is done.
  Task<Verdict<bool>> answer(std::string_view request) {
    ByteReader reader(request);
    const auto step = static_cast<Authentication>(reader.number(4));
    if (!reader.ok()) co_return failed_login("its request to log in is malformed");
    const auto data = request.substr(4);
    // A server that skips SCRAM's last step has not shown that it knows the password.
    if (next_ && step != *next_) co_return failed_login("it left out a step of the login");

    Verdict<> answered;
    if (step == Authentication::ok) co_return true;
    if (step == Authentication::cleartext || step == Authentication::md5) {
      answered = send_password(step, data);
    } else if (step == Authentication::sasl) {
      answered = begin_scram(data);
    } else if (step == Authentication::sasl_continue && scram_) {
      answered = co_await prove(data);
    } else if (step == Authentication::sasl_final && scram_) {
      if (!scram_->accepts(data)) answered = failed_login("its SCRAM signature is wrong");
      next_ = Authentication::ok;
    } else {
      answered = failed_login("it asks for a method other than SCRAM-SHA-256, md5 or password");
    }
    if (!answered) co_return pass(answered);
    co_return false;
  }

 private:
  Verdict<> send_password(Authentication step, std::string_view salt) {
    if (!server_.peer.verified()) {
      return refuse(Reason::origin_tls_failed,
                    "the server asks for the password or its MD5, which go only over TLS; have it "
                    "use scram-sha-256");
    }
    std::string body = step == Authentication::md5
                           ? md5_response(account_.user, account_.password, salt)
                           : std::string(account_.password.reveal());
    std::string message = write_message(Type::password, {body.c_str(), body.size() + 1});
    server_.stream->send(message);
    wipe(body);
    wipe(message);
    next_ = Authentication::ok;
    return {};
  }

  Verdict<> begin_scram(std::string_view offer) {
    const auto mechanisms = split(offer, '\0');
    const auto binding =
        server_.peer.verified() ? static_cast<TlsStream&>(*server_.stream).server_end_point() : "";
    const auto& scram =
        scram_.emplace(random_id(32), binding, is_among(mechanisms, scram::bound_mechanism));
    if (!is_among(mechanisms, scram.mechanism())) {
      return failed_login("it offers no SASL mechanism that Postern can use");
    }
    server_.stream->send(write_sasl_choice({scram.mechanism(), scram.first()}));
    next_ = Authentication::sasl_continue;
    return {};
  }

  Task<Verdict<>> prove(std::string_view challenge) {
    const auto salting = scram_.value().read_challenge(challenge);
    if (!salting) co_return failed_login(salting.error().message);
    const Secret salted = co_await salted_password(state_, account_.password, *salting);
    server_.stream->send(write_message(Type::password, scram_.value().prove(salted)));
    next_ = Authentication::sasl_final;
    co_return {};
  }

  SessionState& state_;
  Dialled& server_;
  const Account& account_;
  std::optional<scram::Client> scram_;
  std::optional<Authentication> next_;  // any, at first
};

}  // namespace

std::unexpected<Refusal> failed_login(std::string_view cause) {
  return refuse(Reason::origin_failed, "the login to the server failed: {}", cause);
}

Task<Verdict<Dialled>> dial_server(Dialer& dialer, const LoggedGrant& grant,
                                   Encryption encryption) {
  auto dialled = co_await dialer.dial(grant);
  if (!dialled || encryption == Encryption::none) co_return dialled;
  Stream& stream = *dialled->stream;
  stream.send(write_ssl_request());
  if (stream.input().empty()) co_await within(limits::handshake_time, stream.receive());
  // Whatever else it sent is not from a verified server, so none of it is repeated.
  const auto reply = stream.input().view();
  const bool agrees = reply == "S";
  if (!agrees && reply != "N") {
    co_return refuse(Reason::origin_tls_failed,
                     "{} does not answer a request for TLS as PostgreSQL does",
                     grant.destination().to_string());
  }
  stream.input().consume(1);
  if (agrees) co_return co_await dialer.verify(std::move(*dialled), Alpn::postgres);
  if (encryption == Encryption::if_offered) co_return dialled;
  co_return refuse(Reason::origin_tls_failed,
                   "{} offers no TLS, and only a credential with `plaintext: true` does without",
                   grant.destination().to_string());
}

Task<Verdict<std::optional<Message>>> authenticate(SessionState& state, Dialled& server,
                                                   const Account& account) {
  Responder responder(state, server, account);
  while (true) {
    auto message = co_await receive_message(*server.stream);
    if (!message) co_return failed_login(message.error().message);
    if (message->type == Type::error) co_return std::move(*message);
    // An older version changes only the cancel key, which the client never sees.
    if (message->type == Type::negotiation || message->type == Type::notice) continue;
    if (message->type != Type::authentication) co_return failed_login("it skipped the login");
    auto done = co_await responder.answer(message->body);
    if (!done) co_return pass(done);
    if (*done) co_return std::optional<Message>();
  }
}

}  // namespace postern::postgres

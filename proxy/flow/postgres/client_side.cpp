#include "proxy/flow/postgres/client_side.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/flow/peek.hpp"
#include "proxy/flow/postgres/steps.hpp"

namespace postern::postgres {

Task<Verdict<Greeting>> ClientSide::greet() {
  const auto first = co_await peek_opening(*stream_, limits::client_idle_time);
  if (first == Opening::tls) {
    auto secured = co_await terminate_tls();
    if (!secured) co_return pass(secured);
    if (tls_->alpn() != "postgresql") {
      co_return refuse(
          Reason::protocol_mismatch,
          "this host takes only PostgreSQL, and the client's TLS is for something else");
    }
  }
  for (bool declined_gss = false;;) {
    auto greeting = co_await receive_greeting();
    if (!greeting) co_return greeting;
    const bool wants_tls = std::holds_alternative<SslRequest>(*greeting);
    if (!wants_tls && !std::holds_alternative<GssRequest>(*greeting)) {
      if (fronted_name_) co_return std::unexpected(fronting_by_sni(destination_, *fronted_name_));
      co_return greeting;
    }
    if (has_tls() || (!wants_tls && std::exchange(declined_gss, true))) {
      co_return refuse(Reason::bad_request, "the client asks for encryption twice");
    }
    if (!stream_->input().empty()) {
      co_return refuse(Reason::bad_request, "the client sent more behind its request to encrypt");
    }
    stream_->send(wants_tls ? "S" : "N");
    if (!wants_tls) continue;
    auto secured = co_await terminate_tls();
    if (!secured) co_return pass(secured);
  }
}

Task<Verdict<Greeting>> ClientSide::receive_greeting() {
  while (true) {
    auto parsed = parse_greeting(stream_->input().view());
    if (!parsed) co_return pass(parsed);
    if (*parsed) {
      stream_->input().consume((*parsed)->consumed);
      co_return std::move((*parsed)->greeting);
    }
    const auto received = co_await stream_->receive();
    if (received == Received::data) continue;
    has_left_ = stream_->input().empty() && !fronted_name_;
    if (fronted_name_) co_return std::unexpected(fronting_by_sni(destination_, *fronted_name_));
    co_return refuse(Reason::bad_request, "the connection closed within the start-up message");
  }
}

Task<Verdict<>> ClientSide::terminate_tls() {
  in_handshake_ = true;
  auto hello = co_await peek_client_hello(*stream_);
  if (!hello) co_return pass(hello);
  const Host name = hello->server_name.value_or(destination_.host);
  if (auto clean = live_.session.workspace().check_name(name); !clean) co_return clean;
  // The handshake goes on under that name, so that the client can read why it is refused.
  if (name != destination_.host) fronted_name_ = name;
  auto chain = co_await live_.leaves.leaf_for(name);
  if (!chain) {
    co_return refuse(Reason::credential_unavailable, "no certificate: {}", chain.error().message);
  }
  const auto scope = live_.session.id() + " " + name.to_string();
  auto secured = live_.leaves.tls().accept(std::move(stream_), **chain, scope, Alpn::postgres);
  TlsStream& tls = *secured;
  stream_ = std::move(secured);
  const auto shaken = co_await tls.handshake();
  if (!shaken) {
    if (fronted_name_) co_return std::unexpected(fronting_by_sni(destination_, name));
    co_return refuse(Reason::bad_request,
                     "the client did not finish TLS ({}); if it rejects Postern's certificate, "
                     "have it trust the CA",
                     shaken.error().message);
  }
  tls_ = &tls;
  in_handshake_ = false;
  co_return {};
}

Task<Verdict<std::string>> ClientSide::ask(Authentication step, std::string data) {
  stream_->send(write_authentication(step, data));
  auto reply = co_await receive_message(*stream_);
  if (reply && reply->type == Type::password) co_return std::move(reply->body);
  has_left_ = reply ? reply->type == Type::terminate : stream_->input().empty();
  co_return refuse(Reason::bad_request, "the client gave no password");
}

Task<Verdict<std::optional<Secret>>> ClientSide::take_password(
    const Startup& startup, const std::vector<std::string>& expected) {
  if (startup.wanted_other_version || !startup.extensions.empty()) {
    stream_->send(write_negotiation(std::to_underlying(startup.version), startup.extensions));
  }
  if (!expected.empty()) co_return co_await take_proof(expected);
  // Postern must know the password in order to prove it on another TLS connection.
  auto reply = co_await ask(Authentication::cleartext, "");
  if (!reply) co_return pass(reply);
  std::string_view rest = *reply;
  const auto password = take_string(rest);
  if (!password || !rest.empty())
    co_return refuse(Reason::bad_request, "its password is malformed");
  co_return Secret(*password);
}

Task<Verdict<std::optional<Secret>>> ClientSide::take_proof(
    const std::vector<std::string>& expected) {
  constexpr std::uint32_t fewest_iterations = 4096;  // that all clients accept
  const scram::Salting salting{sha256(live_.session.id()).substr(0, 16), fewest_iterations};
  scram::Server server(random_id(32), has_tls() ? tls_->server_end_point() : "", salting);
  const auto malformed = [](const Error& error) {
    return refuse(Reason::bad_request, "the client can't log in: {}", error.message);
  };

  auto first = co_await ask(Authentication::sasl, server.mechanisms());
  if (!first) co_return pass(first);
  const auto choice = parse_sasl_choice(*first).value_or(SaslChoice());
  auto challenge = server.challenge(choice.mechanism, choice.data);
  if (!challenge) co_return malformed(challenge.error());
  auto last = co_await ask(Authentication::sasl_continue, std::move(*challenge));
  if (!last) co_return pass(last);
  if (auto read = server.read_proof(*last); !read) co_return malformed(read.error());

  for (const auto& placeholder : expected) {
    const Secret password(placeholder);
    const Secret salted = co_await salted_password(live_.postgres, password, salting);
    if (const auto signature = server.accept(salted)) {
      stream_->send(write_authentication(Authentication::sasl_final, *signature));
      co_return password;
    }
  }
  co_return std::optional<Secret>();
}

Task<> ClientSide::turn_away(Reason reason, std::string text) {
  if (in_handshake_) co_return;
  stream_->send(write_error(reason, text));
  co_await stream_->close_gracefully();
}

}  // namespace postern::postgres

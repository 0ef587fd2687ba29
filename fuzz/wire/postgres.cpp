#include "proxy/core/text.hpp"
#include "proxy/wire/postgres/messages.hpp"
#include "proxy/wire/postgres/reply_masker.hpp"
#include "proxy/wire/postgres/scram.hpp"
#include "proxy/wire/postgres/startup.hpp"
#include "target.hpp"

namespace postern {
namespace {

void read_as_greeting(std::string_view input) {
  using namespace postgres;
  const auto parsed = parse_greeting(input);
  if (!parsed || !*parsed) return;
  const auto shorter = parse_greeting(input.substr(0, (*parsed)->consumed - 1));
  ensure(shorter && !*shorter, "a part of a greeting waits for the rest");
  const auto* startup = std::get_if<Startup>(&(*parsed)->greeting);
  if (startup == nullptr) return;
  std::ignore = check_options(*startup, Host::parse("ep-a.db.test").value());
  const Action action = content_of(*startup).actions.at(0);
  const auto logged = Action::parse(action.to_string());
  ensure(logged && *logged == action, "a rule and the log can name its database");
  const auto again = parse_greeting(write_startup(*startup, "u"));
  // Naming the database can take it past the limit.
  if (!again && again.error().reason == Reason::protocol_mismatch) return;
  const auto& written = std::get<Startup>(again.value().value().greeting);
  ensure(written.database == startup->database && written.replication == startup->replication &&
             written.settings == startup->settings && written.extensions.empty(),
         "the server gets what was judged");
}

void read_as_message(std::string_view input) {
  using namespace postgres;
  const auto message = parse_message(input);
  if (!message || !*message) return;
  const auto& [type, body] = **message;
  const auto whole = write_message(type, body);
  ensure(input.starts_with(whole), "a message is written as it was read");
  std::ignore = error_code(body);
  std::ignore = parse_sasl_choice(body);

  constexpr std::string_view password = "made-up-password";
  static const auto mask = std::make_shared<const Mask>(std::array{Secret(password)});
  ReplyMasker masker(mask);
  std::string passed;
  for (std::size_t at = 0; at < whole.size(); at += 7) {
    passed += masker.feed(std::string_view(whole).substr(at, 7));
    passed += masker.flush();
  }
  ensure(passed.size() == whole.size() && !passed.contains(password),
         "a whole message passes at once, without the password");
}

void read_as_scram(std::string_view input) {
  const auto [first, last] = split_once(input, '\n');
  const Secret salted("made-up");
  scram::Client client("abc", "hash", true);
  if (client.read_challenge(first)) std::ignore = client.prove(salted);
  ensure(!client.accepts(last), "no server passes without the password");
  for (const auto mechanism : {scram::plain_mechanism, scram::bound_mechanism}) {
    scram::Server server("xyz", "hash", {"salt", 1});
    if (!server.challenge(mechanism, first) || !server.read_proof(last)) continue;
    ensure(!server.accept(salted), "no client passes without the password");
  }
  ensure(input.empty() || !scram::prepared(Secret(input)).empty(), "a password stays one");
}

}  // namespace

void fuzz(std::string_view input) {
  read_as_greeting(input);
  read_as_message(input);
  read_as_scram(input);
}

}  // namespace postern

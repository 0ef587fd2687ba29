#include "catch.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/wire/postgres/scram.hpp"
#include "proxy/wire/postgres/startup.hpp"

namespace postern {
namespace {

Secret salted_in_steps(std::string_view password, const scram::Salting& salting) {
  scram::Derivation derivation(Secret(password), salting);
  while (true) {
    if (auto salted = derivation.advance(1000)) return std::move(*salted);
  }
}

TEST_CASE("a SCRAM server takes the exchange of RFC 7677") {
  const scram::Salting salting{from_base64("W22ZaJ0SNY7soEsUEjb6gQ==").value(), 4096};
  scram::Server server("%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0", "", salting);
  REQUIRE(server.challenge(scram::plain_mechanism, "n,,n=user,r=rOprNGfwEbeRWgbNEkqO"));
  REQUIRE(
      server.read_proof("c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,"
                        "p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
  CHECK(server.accept(salted_in_steps("pencil", salting)).value_or("") ==
        "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
  CHECK(!server.accept(salted_in_steps("pen", salting)));
}

TEST_CASE("a SCRAM proof holds only on the TLS connection that it was made for") {
  for (const std::string_view seen : {"hash", "other"}) {
    scram::Server server("xyz", "hash", {"salt", 2});
    scram::Client client("abc", seen, true);
    const auto challenge = server.challenge(client.mechanism(), client.first()).value();
    const Secret salted = salted_in_steps("pencil", client.read_challenge(challenge).value());
    const bool read = server.read_proof(client.prove(salted)).has_value();
    CHECK(read == (seen == "hash"));
    CHECK(client.accepts(server.accept(salted).value_or("")) == read);
  }
  CHECK(scram::Client("abc", "hash", false).first() == "y,,n=,r=abc");
  CHECK(!scram::Client("abc", "", false).read_challenge("r=xbcd,s=c2FsdA==,i=1"));
}

TEST_CASE("SASLprep maps a password, and leaves one that it rejects") {
  CHECK(scram::prepared(Secret("I\u00adX\u2168")).equals("IXIX"));
  for (const std::string_view odd : {"\u06271", "a\xff", "\u00ad", "\u00e9\a"}) {
    CHECK(scram::prepared(Secret(odd)).equals(odd));
  }
}

TEST_CASE("start-up options hold only settings and this host's own endpoint") {
  const auto passes = [](const char* options) {
    return check_options(postgres::Startup{.settings = {{"options", options}}},
                         Host::parse("ep-a-pooler.db.test").value())
        .has_value();
  };
  for (const auto* good : {"", "-c a=b -cc=d --e=f", "-c a=b\\ c", "endpoint=ep-a"}) {
    CHECK(passes(good));
  }
  for (const auto* bad : {"other", "-c a=b c=d", "-c endpoint=ep-b", "end\\point=ep-b", "-E"}) {
    CHECK(!passes(bad));
  }
}

}  // namespace
}  // namespace postern

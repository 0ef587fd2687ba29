#include "proxy/net/dial/resolver.hpp"

#include "proxy/io/sockets.hpp"
#include "waiting.hpp"

namespace postern {
namespace {

Task<> look_up(Resolver& resolver) {
  const auto host = Host::parse("api.test").value();
  [[maybe_unused]] const auto found = co_await resolver.resolve(host);
}

TEST_CASE("a session is charged for its look-up, but not for the resolver's socket") {
  Loop loop;
  const auto any_port = Endpoint::parse("127.0.0.1:0").value();
  const auto silent_server = bind_udp(any_port).value();
  Resolver resolver({.dns = {local_endpoint(silent_server.get()).value_or(any_port)}});
  const auto holdings = Holdings::open(1U << 20U);
  Jobs session;
  {
    const Holdings::Scope scope(holdings);
    session.spawn(look_up(resolver));
  }
  run_until(loop, [&] { return ::recv(silent_server.get(), nullptr, 0, 0) >= 0; });
  CHECK(holdings->held(Resource::lookups) == 1);
  CHECK(holdings->held(Resource::descriptors) == 0);
}

}  // namespace
}  // namespace postern

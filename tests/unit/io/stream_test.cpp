#include "proxy/io/stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "catch.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

TEST_CASE("a connection that timed out in a send does not read as ended") {
  Loop loop;
  const auto any_port = Endpoint::parse("127.0.0.1:0").value();
  const auto listener = listen_tcp(any_port).value();
  Socket socket(loop.run(connect_tcp(local_endpoint(listener.get()).value_or(any_port))).value());
  // Nobody reads at the other end, and the kernel gives up after this many milliseconds.
  const int patience = 100;
  REQUIRE(::setsockopt(socket.fd(), IPPROTO_TCP, TCP_USER_TIMEOUT, &patience, sizeof patience) ==
          0);

  const std::string piece(std::size_t{1} << 20U, 'x');
  Result<> sent;
  while (sent) {
    socket.send(piece);
    sent = loop.run(socket.flush());
  }
  const auto received = loop.run(socket.receive());
  CHECK((received ? "an end" : received.error().message) == sent.error().message);
}

}  // namespace
}  // namespace postern

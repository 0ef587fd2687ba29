#include "proxy/io/channel.hpp"

#include "catch.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace sample {

struct Echo {
  static constexpr std::string_view type = "echo";
  using Reply = std::string;
  std::string text;
};
BOOST_DESCRIBE_STRUCT(Echo, (), (text))

}  // namespace sample
namespace {

// NOLINTNEXTLINE(performance-unnecessary-value-param): a handler owns its descriptors
Task<Result<std::string>> answer_echo(sample::Echo message, Descriptors /*fds*/) {
  co_return std::move(message.text);
}

TEST_CASE("a channel carries every byte unchanged, UTF-8 or not") {
  Loop loop;
  auto [near, far] = socket_pair().value();
  Channel caller(std::move(near), "the server");
  Channel server(std::move(far), "the caller");
  server.serve<sample::Echo>(answer_echo);

  sample::Echo message;
  for (int byte = 0; byte < 256; ++byte) message.text += static_cast<char>(byte);
  const auto reply = loop.run(caller.call(message));
  CHECK((reply ? *reply : reply.error().message) == message.text);
}

TEST_CASE("a message that is too large fails, and leaves the channel open") {
  Loop loop;
  auto [near, far] = socket_pair().value();
  Channel caller(std::move(near), "the server");
  Channel server(std::move(far), "the caller");
  server.serve<sample::Echo>(answer_echo);

  const sample::Echo large{std::string(std::size_t{64} << 20U, 'x')};
  const auto refused = loop.run(caller.call(large));
  CHECK((refused ? "sent" : refused.error().message) == "it is too large to send to the server");
  const sample::Echo small{"still there"};
  CHECK(loop.run(caller.call(small)).value_or("") == small.text);
}

}  // namespace
}  // namespace postern

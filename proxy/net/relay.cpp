#include "proxy/net/relay.hpp"

namespace postern {
namespace {

// A side that takes no more may still have sent something, so only a failed read is a failure.
Task<Result<>> carry_one_way(Stream& from, Stream& to, Traffic& traffic, bool outbound) {
  while (true) {
    const auto bytes = from.input().view();
    if (!outbound) {
      traffic.bytes_in += bytes.size();
    } else if (!traffic.count_out(bytes.size())) {
      co_await forever();
    }
    to.send(bytes);
    from.input().consume(bytes.size());
    const auto drained = co_await to.drain();
    if (!drained) co_return {};

    auto received = co_await from.receive();
    if (received == Received::data) continue;
    if (received) to.finish_sending();
    co_await to.flush();
    if (!received) co_return pass(received);
    co_return {};
  }
}

struct ResetUnlessWhole {
  ~ResetUnlessWhole() {
    if (whole) return;
    client.socket().reset_on_close();
    origin.socket().reset_on_close();
  }
  Stream& client;
  Stream& origin;
  bool whole = false;
};

}  // namespace

Task<Result<>> relay(Stream& client, Stream& origin, Traffic& traffic) {
  ResetUnlessWhole guard{client, origin};
  auto carried = co_await both(carry_one_way(client, origin, traffic, true),
                               carry_one_way(origin, client, traffic, false));
  guard.whole = carried.has_value();
  co_return carried;
}

}  // namespace postern

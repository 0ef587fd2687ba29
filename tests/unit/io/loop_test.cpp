#include "proxy/io/loop.hpp"

#include "proxy/io/off_loop.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/io/stream.hpp"
#include "skipping_clock.hpp"
#include "waiting.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

Task<> until_readable(Watch& watch) {
  co_await watch.readable();
}

TEST_CASE("a watch wakes for unread bytes each time, and a cancelled wait loses none") {
  Loop loop;
  const auto ends = socket_pair().value();
  Watch watch(ends.first.get());
  CHECK_FALSE(loop.run(within(2ms, until_readable(watch))));
  REQUIRE(::write(ends.second.get(), "x", 1) == 1);
  loop.run(sleep_for(2ms));
  for (int time = 0; time < 3; ++time) CHECK(loop.run(within(10s, until_readable(watch))));
}

TEST_CASE("a watch that goes wakes whoever waits for it") {
  Loop loop;
  const auto ends = socket_pair().value();
  std::optional<Watch> watch(ends.first.get());
  Jobs waiting;
  waiting.spawn(until_readable(*watch));
  loop.run(next_turn());
  watch.reset();
  CHECK(loop.run(within(10s, waiting.join())));
}

TEST_CASE("urgent data is no failure, and a reset behind it still is") {
  Loop loop;
  const auto any_port = Endpoint::parse("127.0.0.1:0").value();
  auto listening = listen_tcp(any_port).value();
  const auto endpoint = local_endpoint(listening.get()).value_or(any_port);
  Listener listener(std::move(listening));
  std::optional<Socket> client(loop.run(connect_tcp(endpoint)).value());
  Socket server(loop.run(listener.accept()));
  REQUIRE(::send(client->fd(), "!", 1, MSG_OOB) == 1);
  CHECK_FALSE(loop.run(within(20ms, server.broken())));
  client->reset_on_close();
  client.reset();
  CHECK(loop.run(within(10s, server.broken())));
}

Task<> skip_an_hour() {
  co_await next_turn();
  SkippingClock::skip(1h);
  co_await sleep_for(10s);
}

TEST_CASE("a sleep follows the injected clock") {
  const SkippingClock clock;
  Loop loop;
  CHECK(loop.run(unless(sleep_for(1h), skip_an_hour())));
}

TEST_CASE("work off the loop gives its result, and a bell may outlive its loop") {
  std::optional<Bell> bell;
  {
    Loop loop;
    bell.emplace();
    const auto here = std::this_thread::get_id();
    CHECK(loop.run(off_loop<bool>([here] { return std::this_thread::get_id() != here; })).value());
  }
  bell->ring();
}

Task<> hold_a_buffer() {
  co_await next_turn();
  Buffer buffer;
  buffer.append("x");
  co_await forever();
}

TEST_CASE("a task is charged to the session in whose scope it was spawned, and to no other") {
  Loop loop;
  const auto holdings = Holdings::open(1U << 20U);
  Jobs own;
  Jobs others;
  {
    const Holdings::Scope scope(holdings);
    own.spawn(hold_a_buffer());
  }
  others.spawn(hold_a_buffer());
  run_until(loop, [&] { return holdings->held(Resource::memory) > 0; });
  CHECK(Holdings::current() == nullptr);
  CHECK(holdings->held(Resource::memory) == buffer_block_size(1));
  own.cancel();
  CHECK(holdings->held(Resource::memory) == 0);
}

}  // namespace
}  // namespace postern

// What the proxy does when the kernel has no room.
#include <sys/epoll.h>

#include "faults.hpp"
#include "proxy/flow/worker_threads.hpp"
#include "proxy/net/sockets.hpp"
#include "proxy/net/stream.hpp"

namespace postern {
namespace {

TEST_CASE("a worker whose thread can't start is an error") {
  const auto no_threads = [] { return failing("clone", EAGAIN)() && failing("clone3", EAGAIN)(); };
  const auto says_so = [] {
    auto [supervisor, broker] = socket_pair().value();
    const auto started =
        WorkerThreads().start([](UniqueFd, UniqueFd) {}, std::move(supervisor), std::move(broker));
    return error_of(started).contains("cannot start a worker thread");
  };
  CHECK(outcome_of(no_threads, says_so) == "done");
}

Task<> send_after_a_turn(int socket) {
  co_await next_turn();
  std::ignore = write_all(socket, "x");
}

TEST_CASE("a socket that epoll has no room for is still read") {
  const auto is_read = [] {
    Loop loop;
    auto [near, far] = socket_pair().value();
    Socket socket(std::move(near));
    Jobs jobs;
    jobs.spawn(send_after_a_turn(far.get()));
    return failing("epoll_ctl", ENOSPC, {{1, SCMP_CMP_EQ, EPOLL_CTL_ADD, 0}})() &&
           loop.run(within(std::chrono::seconds(30), socket.receive())) &&
           socket.input().view() == "x";
  };
  CHECK(outcome_of([] { return true; }, is_read) == "done");
}

}  // namespace
}  // namespace postern

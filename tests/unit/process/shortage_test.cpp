// What the proxy does when the kernel has no room.
#include <sys/epoll.h>

#include "faults.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/process/worker_threads.hpp"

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

Task<> count_wakes(Watch& watch, int& wakes) {
  for (; true; ++wakes) co_await watch.readable();
}

TEST_CASE("a socket that epoll has no room for is tried again, but not in every turn") {
  const auto is_tried = [] {
    Loop loop;
    const auto ends = socket_pair().value();
    Watch watch(ends.first.get());
    int wakes = 0;
    if (!failing("epoll_ctl", ENOSPC, {{1, SCMP_CMP_EQ, EPOLL_CTL_ADD, 0}})()) return false;
    loop.run(within(std::chrono::milliseconds(100), count_wakes(watch, wakes)));
    return wakes >= 1 && wakes <= 6;
  };
  CHECK(outcome_of([] { return true; }, is_tried) == "done");
}

}  // namespace
}  // namespace postern

#include "proxy/io/task.hpp"

#include "catch.hpp"
#include "proxy/io/loop.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

using Events = std::vector<std::string>;

struct Tasks {
  struct NotedEnd {
    NotedEnd(Events& noted_in, std::string what) : events(noted_in), name(std::move(what)) {}
    NotedEnd(const NotedEnd&) = delete;
    NotedEnd& operator=(const NotedEnd&) = delete;
    ~NotedEnd() { events.push_back(name + " ends"); }
    Events& events;
    std::string name;
  };
  static constexpr int never = -1;

  // Gives `result` after that many turns of the loop.
  template <class T>
  Task<T> step(std::string name, int turns, T result) {
    events.push_back(name + " starts");
    const NotedEnd end(events, name);
    if (turns == never) co_await forever();
    for (int turn = 0; turn < turns; ++turn) co_await next_turn();
    events.push_back(name + " finishes");
    co_return result;
  }
  Task<> job(std::string name, int turns) { co_await step(std::move(name), turns, 0); }
  bool saw(const std::string& event) const { return std::ranges::count(events, event) == 1; }

  Loop loop;
  Events events;
};

Task<int> one() {
  co_return 1;
}

Task<int> sum_of_ones(int count) {
  int sum = 0;
  while (count-- > 0) sum += co_await one();
  co_return sum;
}

template <class T>
Task<T> nested(Task<T> task) {
  co_return co_await task;
}

TEST_CASE_METHOD(Tasks, "a task starts when it is awaited, and gives its result") {
  auto task = nested(step("a", 2, 7));
  CHECK(events.empty());
  const int result = loop.run(std::move(task));
  CHECK(result == 7);
  CHECK(events == Events{"a starts", "a finishes", "a ends"});
}

TEST_CASE_METHOD(Tasks, "awaits that finish at once do not grow the stack") {
  CHECK(loop.run(sum_of_ones(300'000)) == 300'000);
}

TEST_CASE_METHOD(Tasks, "destroying a task cancels what it awaits, even once that is due") {
  for (const int turns : {never, 1}) {
    events.clear();
    nested(nested(step("a", turns, 0))).start();
    loop.run(job("b", 3));
    CHECK(events == Events{"a starts", "a ends", "b starts", "b finishes", "b ends"});
  }
}

TEST_CASE_METHOD(Tasks, "a race gives the first result, and cancels the other task") {
  const auto [first, second, winner] = GENERATE(table<int, int, int>({{1, 3, 1}, {3, 1, 2}}));
  CHECK(loop.run(race(step("1", first, 1), step("2", second, 2))) == winner);
  const auto loser = std::to_string(3 - winner);
  CHECK(saw(loser + " ends"));
  loop.run(job("later", 5));
  CHECK_FALSE(saw(loser + " finishes"));
}

TEST_CASE_METHOD(Tasks, "of two tasks that wake in one turn, only the winner goes on") {
  CHECK(loop.run(race(step("a", 1, 1), step("b", 1, 2))) == 1);
  CHECK_FALSE(saw("b finishes"));
}

TEST_CASE_METHOD(Tasks, "a rival never starts if the first task need not wait") {
  CHECK(loop.run(race(step("a", 0, 1), step("rival", 0, 2))) == 1);
  CHECK(loop.run(unless(step("b", 0, 1), job("rival", 0))) == 1);
  CHECK_FALSE(saw("rival starts"));
}

TEST_CASE_METHOD(Tasks, "unless tells whether the work was interrupted") {
  CHECK(loop.run(unless(step("a", 1, 7), job("b", never))) == 7);
  CHECK(loop.run(unless(step("c", never, 7), job("d", 1))) == std::nullopt);
  CHECK(loop.run(unless(job("e", 1), job("f", never))));
  CHECK_FALSE(loop.run(unless(job("g", never), job("h", 0))));
  for (const auto* loser : {"b ends", "c ends", "f ends", "g ends"}) CHECK(saw(loser));
}

TEST_CASE_METHOD(Tasks, "both waits for two successes, or for the first failure") {
  const int early = GENERATE(0, 1);
  const bool swapped = GENERATE(false, true);
  const auto run = [&](Result<> sooner, int turns, Result<> later) {
    auto first = step("sooner", early, std::move(sooner));
    auto second = step("later", turns, std::move(later));
    if (swapped) std::swap(first, second);
    return error_of(loop.run(both(std::move(first), std::move(second))));
  };
  SECTION("two successes") {
    CHECK(run({}, 3, {}) == "no error");
    CHECK(saw("later finishes"));
  }
  SECTION("the later fails") {
    CHECK(run({}, 3, fail("late")) == "late");
  }
  SECTION("the sooner fails") {
    CHECK(run(fail("soon"), never, {}) == "soon");
    CHECK(saw("later ends"));
  }
}

TEST_CASE_METHOD(Tasks, "jobs start after spawn returns, and join waits for them all") {
  Jobs jobs;
  jobs.spawn(job("a", 3));
  jobs.spawn(job("b", 0));
  CHECK(events.empty());
  CHECK(jobs.size() == 2);
  loop.run(jobs.join());
  CHECK(events == Events{"a starts", "b starts", "b finishes", "b ends", "a finishes", "a ends"});
  CHECK(jobs.size() == 0);
}

TEST_CASE_METHOD(Tasks, "jobs end with their owner, and one that has not started never does") {
  {
    Jobs jobs;
    jobs.spawn(job("a", never));
    loop.run(next_turn());
    jobs.spawn(job("b", 0));
  }
  loop.run(next_turn());
  CHECK(events == Events{"a starts", "a ends"});
}

Task<> spawn_when_cancelled(Jobs& jobs, Task<> heir) {
  struct Bequest {
    ~Bequest() { jobs.spawn(std::move(heir)); }
    Jobs& jobs;
    Task<>& heir;
  } bequest{jobs, heir};
  co_await forever();
}

Task<> cancel_soon(Jobs& jobs) {
  co_await next_turn();
  jobs.cancel();
  co_await forever();
}

TEST_CASE_METHOD(Tasks, "cancelling jobs ends a join, and also what they spawn as they go") {
  Jobs jobs;
  jobs.spawn(spawn_when_cancelled(jobs, job("heir", 0)));
  CHECK(loop.run(unless(jobs.join(), cancel_soon(jobs))));
  loop.run(next_turn());
  CHECK(events.empty());
}

}  // namespace
}  // namespace postern

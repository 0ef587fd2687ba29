// Renewal and revocation, with a source whose every answer the test chooses.
#include "broker/lease_slot.hpp"

#include "faults.hpp"
#include "proxy/core/limits.hpp"
#include "waiting.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

// Each fetch and renewal waits while `paused`.
struct ScriptedSource final : Source {
  explicit ScriptedSource(SourceContext& context) : Source({"vault"}, context) {}

  Task<Result<Fetched>> fetch(Mint& mint) override {
    ++fetches;
    while (paused) co_await next_turn();
    for (const auto* name : {"first", "second"}) {
      mint.revocations.emplace_back([this, name](Mint& own) { return revoke(own, name); });
    }
    co_return next;
  }
  Task<Result<WallTime>> renew() {
    ++renewals;
    while (paused) co_await next_turn();
    co_return renewed;
  }
  Task<Result<>> revoke(Mint& mint, const char* name) {
    ++revocations;
    mint.retry_after = retry_after;
    if (revocable) co_return {};
    co_return fail("the {} of revocation {}", name, revocations);
  }

  Result<Fetched> next;
  Result<WallTime> renewed;
  std::optional<std::chrono::milliseconds> retry_after;
  bool paused = false;
  bool revocable = true;
  int fetches = 0;
  int renewals = 0;
  int revocations = 0;
};

struct Slot {
  void offer(std::string_view value) {
    source->next = Fetched{.value = Secret(value), .expires = now + 1h, .revocable = true};
  }
  void offer_renewable(std::string_view value) {
    offer(value);
    source->next->renew = [this](Mint& /*mint*/) { return source->renew(); };
  }
  // Also lets what it starts run.
  std::string value() {
    const auto leased = loop.run(slot.lease());
    loop.run(next_turn());
    if (!leased) return leased.error().message;
    id = leased->id;
    return std::string(leased->value.reveal());
  }
  std::string close() {
    slot.close("session_ended", {"it has ended"});
    source->paused = false;
    return error_of(loop.run(slot.drained()));
  }

  Loop loop;
  CapturedErrors errors;
  WallTime now = wall_now();
  std::string id;
  std::string logged;
  Result<> logging;
  SourceContext context;
  std::shared_ptr<ScriptedSource> source = std::make_shared<ScriptedSource>(context);
  LeaseServices services{{[this](const Record& record) {
                           logged += record.members();
                           return logging;
                         }},
                         [this] { return now; }};
  LeaseSlot slot{source, {{"one", "first"}, "api", "vault"}, services};
};

TEST_CASE_METHOD(Slot, "an issuer's value that can't stand in a request is revoked unused") {
  offer(GENERATE(std::string(limits::secret_bytes + 1, 'a'), std::string("a\x7f")));
  CHECK(value().starts_with("its value "));
  CHECK(source->revocations == 2);
}

TEST_CASE_METHOD(Slot, "a value whose mint can't be logged is revoked at once") {
  offer("one");
  logging = fail("the log is full");
  CHECK(value() == "the log is full");
  CHECK(source->revocations == 2);
  CHECK(errors.text().contains("was revoked unlogged"));
}

TEST_CASE_METHOD(Slot, "a value that is not renewed, or not on the record, is replaced") {
  offer_renewable("one");
  REQUIRE(value() == "one");
  offer("two");
  source->next->expires = now + 2h;
  SECTION("the issuer refuses") {
    source->renewed = fail("no");
    now += 51min;
  }
  SECTION("the log is full") {
    source->renewed = now + 2h;
    logging = fail("the log is full");
    now += 51min;
  }
  SECTION("an origin has rejected it") {
    slot.reject(id);
    now -= 1s;
  }
  CHECK(value() == "one");
  CHECK(source->fetches == 2);
}

TEST_CASE_METHOD(Slot, "a slot that closes during a renewal fetches nothing more") {
  offer_renewable("one");
  REQUIRE(value() == "one");
  now += 51min;
  source->paused = true;
  source->renewed = now + 1h;
  REQUIRE(value() == "one");
  REQUIRE(source->renewals == 1);
  CHECK(close() == "no error");
  CHECK(value() == "it has ended");
  CHECK(source->fetches == 1);
}

TEST_CASE_METHOD(Slot, "what a fetch leaves after its slot has closed is revoked, or reported") {
  source->next = fail("no");
  source->paused = true;
  source->revocable = false;
  REQUIRE_FALSE(loop.run(within(1ms, slot.lease())).has_value());
  run_until(loop, [this] { return source->fetches == 1; });
  CHECK(close() == "the second of revocation 1");
  CHECK(source->revocations == 2);
  CHECK(errors.text().contains("could not be revoked"));
  CHECK(value() == "it has ended");
}

TEST_CASE_METHOD(Slot, "the same value with a later expiry keeps its lease") {
  offer("one");
  REQUIRE(value() == "one");
  const auto first = id;
  now += 1h;
  offer("one");
  CHECK(value() == "one");
  CHECK(id == first);
  CHECK(logged.contains(R"("action":"refresh")"));
  CHECK_FALSE(logged.contains("replaces"));

  now += 1h;
  offer("one");
  logging = fail("the log is full");
  CHECK(value() == "one");
  CHECK(source->revocations == 0);
}

TEST_CASE_METHOD(Slot, "rejections that are minutes apart bring no delay") {
  for (const auto* next : {"one", "two", "three", "four", "five", "six"}) {
    offer(next);
    CHECK(value() == next);
    if (source->fetches == 3) now += 2min;
    if (source->fetches < 6) slot.reject(id);
  }
}

TEST_CASE_METHOD(Slot, "a rejection does not cut short the rest of an issuer that has failed") {
  offer("one");
  REQUIRE(value() == "one");
  now += 51min;
  source->next = fail("it is down");
  REQUIRE(value() == "one");
  slot.reject(id);
  CHECK(value() == "it is down");
  CHECK(source->fetches == 2);
}

TEST_CASE_METHOD(Slot, "the first failure to revoke is the one that is given") {
  source->revocable = false;
  offer("one");
  REQUIRE(value() == "one");
  slot.reject(id);
  offer("two");
  REQUIRE(value() == "two");
  CHECK(close() == "the second of revocation 1");
  CHECK(source->revocations == 4);
}

TEST_CASE_METHOD(Slot, "an issuer need not remember what has expired") {
  source->revocable = false;
  now -= 2h;
  offer("one");
  REQUIRE(value() == "one");
  CHECK(close() == "no error");
}

TEST_CASE_METHOD(Slot, "a process that is ending tries each revocation three times") {
  source->revocable = false;
  source->retry_after = 0ms;
  offer("one");
  REQUIRE(value() == "one");
  services.revoker.hurry();
  CHECK(close() == "the second of revocation 3");
  CHECK(source->revocations == 6);
}

}  // namespace
}  // namespace postern

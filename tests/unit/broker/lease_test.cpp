#include "broker/lease_table.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

SourceSettings file_source(const std::string& path) {
  return {.type = "file", .values = {{"path", path}}};
}

SourceSettings shell_source(const std::string& script) {
  return {.type = "command", .lists = {{"argv", {"/bin/sh", "-c", script}}}};
}

// A table with one credential, `api`, which the session `one` may lease.
struct Table {
  void use(const SourceSettings& source) {
    REQUIRE(leases.define({{"api", {"sk-", source}}}));
    REQUIRE(leases.enable({"one", "first"}, {"api"}));
  }
  Result<LeasedValue> lease(const std::string& session = "one") {
    return loop.run(leases.lease(session, "api"));
  }
  std::string value() {
    const auto leased = lease();
    return leased ? std::string(leased->value.reveal()) : leased.error().message;
  }
  // Prints how often it has run.
  SourceSettings counter(const std::string& then = "") const {
    return shell_source(
        fmt::format("echo >>{0}; wc -l <{0}; {1}", (scratch / "runs").native(), then));
  }
  std::size_t runs() const { return read_file(scratch / "runs").value_or("").size(); }

  Loop loop;
  Scratch scratch;
  WallTime now = wall_now();
  std::vector<std::string> withdrawals;
  std::string logged;
  Result<> logging;
  LeaseJournal journal{[this](const Record& record) {
    if (logging) logged += record.members();
    return logging;
  }};
  LeaseTable leases{journal,
                    [this](const LeaseOwner& owner, const Error& /*why*/) {
                      withdrawals.push_back(owner.lessee.id);
                    },
                    [this] { return now; }};
};

Task<> lease_into(LeaseTable& leases, std::vector<Result<LeasedValue>>& results) {
  auto leased = co_await leases.lease("one", "api");
  results.push_back(std::move(leased));
}

TEST_CASE_METHOD(Table, "a placeholder is the session's own, and outlasts being disabled") {
  use(counter());
  const auto placeholder = leases.enable({"one", "first"}, {"api"})->at("api");
  CHECK(placeholder.starts_with("sk-"));
  CHECK(leases.enable({"two", "second"}, {"api"})->at("api") != placeholder);

  REQUIRE(leases.enable({"one", "first"}, {}));
  CHECK(value().contains("not enabled"));
  CHECK(leases.enable({"one", "first"}, {"api"})->at("api") == placeholder);
  CHECK(runs() == 0);
}

TEST_CASE_METHOD(Table, "a session leases only what it was given, while it lasts") {
  use(counter());
  CHECK(error_of(lease("stranger")).contains("not enabled"));
  CHECK(error_of(leases.enable({"one", "first"}, {"other"})).contains("does not define"));
  CHECK(value() == "1");
  leases.end("one");
  CHECK(loop.run(leases.revoked("stranger")));
  CHECK(value().contains("not enabled"));
}

TEST_CASE_METHOD(Table, "all who wait share one fetch, and sessions share none") {
  use(counter());
  std::vector<Result<LeasedValue>> results;
  Jobs jobs;
  for (int count = 0; count < 20; ++count) jobs.spawn(lease_into(leases, results));
  loop.run(jobs.join());
  REQUIRE(results.size() == 20);
  for (const auto& result : results) CHECK(result.value().id == results.front()->id);
  CHECK(runs() == 1);

  REQUIRE(leases.enable({"two", "second"}, {"api"}));
  CHECK(lease("two")->value.reveal() == "2");
}

TEST_CASE_METHOD(Table, "a rejected value is fetched again, but not at the sandbox's will") {
  use(counter());
  const auto first = lease()->id;
  leases.reject("one", "api", first);
  CHECK(value() == "2");
  leases.reject("one", "api", first);
  CHECK(value() == "2");

  for (int count = 0; count < 20; ++count) leases.reject("one", "api", lease()->id);
  CHECK(runs() == 4);
  now += 1s;
  CHECK(value() == "5");
}

TEST_CASE_METHOD(Table, "rejections can't push a value that is still valid out of the mask") {
  const auto runs_file = (scratch / "runs").native();
  scratch.write("expiry", format_time(now + 2h));
  use(shell_source(fmt::format(
      R"sh(echo >>{0}; printf '{{"value": "%s", "expires_at": "%s"}}' $(wc -l <{0}) $(cat {1}))sh",
      runs_file, (scratch / "expiry").native())));
  for (int count = 0; count < 20; ++count) {
    leases.reject("one", "api", lease().value().id);
    now += 1min;
  }
  CHECK(value() == "7");

  now += 2h;
  scratch.write("expiry", format_time(now + 2h));
  CHECK(value() == "8");
  leases.reject("one", "api", lease().value().id);
  now += 1min;
  CHECK(value() == "9");
}

TEST_CASE_METHOD(Table, "a source's value is only for hosts that it has been defined with") {
  REQUIRE(leases.define({{"api", {.source = counter(), .hosts = "a.test"}}}));
  REQUIRE(leases.define({{"api", {.source = counter(), .hosts = "a.test, b.test"}}}));
  CHECK(leases.check_hosts("one", "api", "a.test"));
  REQUIRE(leases.define({{"api", {.source = counter("true"), .hosts = "c.test"}}}));
  CHECK(leases.check_hosts("one", "api", "c.test"));
  CHECK(error_of(leases.check_hosts("one", "api", "a.test")).contains("just changed"));

  const CredentialDefinition own{.source = counter(), .hosts = "own.test"};
  REQUIRE(leases.enable({"one", "first"}, {"api"}, true, {{"api", own}}));
  CHECK(leases.check_hosts("one", "api", "own.test"));
  CHECK(!leases.check_hosts("one", "api", "c.test"));
}

TEST_CASE_METHOD(Table, "a failing source is tried again after a delay that grows") {
  use(counter("exit 3"));
  CHECK(value().contains("status 3"));
  CHECK(value().contains("status 3"));
  CHECK(runs() == 1);
  for (int step = 0; step < 8; ++step) {
    now += 500ms;
    CHECK(!lease());
  }
  CHECK(runs() == 4);
  now -= 1h;
  CHECK(!lease());
  CHECK(runs() == 5);
}

TEST_CASE_METHOD(Table, "a rotated file gives a new lease, and an unchanged one the same") {
  use(file_source(scratch.write("key", "\xef\xbb\xbfold\r\n")));
  CHECK(value() == "old");
  const auto id = lease()->id;
  now += 3s;
  CHECK(lease()->id == id);
  scratch.write("key", "new\n");
  now += 3s;
  CHECK(value() == "new");
  CHECK(lease()->id != id);
}

TEST_CASE_METHOD(Table, "a value that can't stand in a request is refused, and not quoted") {
  const auto [content, problem] = GENERATE(table<std::string, std::string>({
      {"\n", "empty"},
      {"hush\r\nX-Evil: 1", "one line"},
      {"hush\xff", "UTF-8"},
      {"hush" + std::string(20'000, 'a'), "longer than"},
  }));
  use(file_source(scratch.write("key", content)));
  CHECK(value().contains(problem));
  CHECK(!value().contains("hush"));
}

TEST_CASE_METHOD(Table, "a source that plainly can't work keeps a session from starting") {
  const auto problem = [this](const SourceSettings& source) {
    REQUIRE(leases.define({{"api", {"", source}}}));
    return error_of(leases.enable({"one", "first"}, {"api"}));
  };
  CHECK(problem({.type = "env", .values = {{"name", "POSTERN_TEST_UNSET"}}}).contains("not set"));
  CHECK(problem(file_source(scratch / "absent")).contains("No such file"));
  CHECK(problem(file_source("/dev/null")).contains("not a regular file"));
  CHECK(problem({.type = "command", .lists = {{"argv", {"postern-absent"}}}}).contains("missing"));
}

TEST_CASE_METHOD(Table, "a reload keeps leases whose source is the same, and a bad one keeps all") {
  use(counter());
  CHECK(value() == "1");
  use(counter());
  CHECK(!leases.define({{"api", {"", {.type = "unknown"}}}}));
  CHECK(value() == "1");
  use(counter("true"));
  CHECK(value() == "2");
}

TEST_CASE_METHOD(Table, "a command runs in /, without the variables that sources read") {
  ::setenv("POSTERN_TEST_SECRET", "hush", 1);
  const SourceSettings variable{.type = "env", .values = {{"name", "POSTERN_TEST_SECRET"}}};
  const auto command = shell_source("echo \"$(pwd) ${POSTERN_TEST_SECRET-unset}\"");
  REQUIRE(leases.define({{"api", {"", command}}, {"other", {"", variable}}}));
  REQUIRE(leases.enable({"one", "first"}, {"api", "other"}));
  CHECK(value() == "/ unset");
  CHECK(loop.run(leases.lease("one", "other"))->value.reveal() == "hush");
}

TEST_CASE_METHOD(Table, "a refresh holds up no request, and an expired value is never lent") {
  const auto prints = [this](std::string_view token, std::chrono::minutes life) {
    return scratch.write("reply", fmt::format(R"({{"value": "{}", "expires_at": "{}"}})", token,
                                              format_time(now + life)));
  };
  const auto settle = [this](std::string_view action) {
    for (int turn = 0; turn < 3000 && !logged.contains(action); ++turn) loop.run(sleep_for(10ms));
    REQUIRE(logged.contains(action));
  };
  use({.type = "command", .lists = {{"argv", {"cat", prints("old", 60min)}}}});
  CHECK(value() == "old");
  now += 51min;
  const auto reply = prints("new", 60min);
  CHECK(value() == "old");
  settle(R"("action":"refresh","outcome":"ok")");
  CHECK(value() == "new");

  remove(reply);
  now += 51min;
  CHECK(value() == "new");
  settle(R"("action":"refresh","outcome":"failed")");
  CHECK(value() == "new");
  now += 9min - 29s;
  CHECK(value().contains("status 1"));
}

TEST_CASE_METHOD(Table, "`ttl` counts from each session's first use, by the wall clock") {
  REQUIRE(leases.define({{"api", {.source = counter(), .ttl = 1h}}}));
  REQUIRE(leases.enable({"one", "first"}, {"api"}));
  REQUIRE(leases.enable({"two", "second"}, {"api"}));
  now += 5h;
  CHECK(value() == "1");
  now += 1h - 1s;
  CHECK(lease()->ask_again_at == now + 1s);
  now += 1s;
  CHECK(value().contains("`ttl`"));
  CHECK(withdrawals == std::vector<std::string>{"one"});
  CHECK(lease("two"));
}

TEST_CASE_METHOD(Table, "a withdrawn credential stays so in its sessions, whatever is reloaded") {
  use(counter());
  leases.withdraw("one", "api");
  REQUIRE(leases.enable({"one", "first"}, {}));
  use(counter("true"));
  CHECK(value().contains("revoked"));
  REQUIRE(leases.enable({"two", "second"}, {"api"}));
  CHECK(lease("two"));
}

TEST_CASE_METHOD(Table, "nothing is lent whose mint can't be logged") {
  logging = fail("the audit log is full");
  use(counter());
  CHECK(value().contains("audit"));
}

TEST_CASE_METHOD(Table, "a command's JSON gives a value and its expiry") {
  const auto printed = [this](const std::string& text) {
    use({.type = "command", .lists = {{"argv", {"echo", text}}}});
    const auto leased = lease();
    if (!leased) return leased.error().message;
    return fmt::format("{} {}", leased->value.reveal(),
                       leased->expires ? format_time(*leased->expires) : "-");
  };
  const std::string later = "2100-01-01T00:00:00.000Z";
  CHECK(printed(R"({"token": "a"})") == "a -");
  CHECK(printed(R"({"value": "a", "expires_at": 4102444800})") == "a " + later);
  CHECK(printed(R"({"value": "a", "expires_at": "2100-01-01T01:30:00.25+01:30"})") == "a " + later);
  CHECK(
      printed(
          R"({"AccessKeyId": "I", "SecretAccessKey": "S", "Expiration": "2100-01-01T00:00:00Z"})") ==
      "I:S " + later);
  CHECK(printed(R"({"value": "a", "expires_at": "2100-01-01T00:00:00"})").contains("not a time"));
  CHECK(printed(R"({"value": "a", "expires_in": 1e300})").contains("not a time"));
  CHECK(printed(R"({"value": "a", "expires_at": 1})").contains("expired"));
  CHECK(printed(R"({"error": "no"})").contains("no `value`"));
}

TEST_CASE_METHOD(Table, "ending a session answers those who wait") {
  use(shell_source("exec sleep 600"));
  std::vector<Result<LeasedValue>> results;
  Jobs jobs;
  jobs.spawn(lease_into(leases, results));
  loop.run(sleep_for(1ms));
  leases.end("one");
  loop.run(jobs.join());
  CHECK(!results.at(0));
}

TEST_CASE_METHOD(Table, "a use that can't be counted on disk is not granted") {
  REQUIRE(leases.define({{"api", {.source = counter(), .max_uses = 1}}}));
  REQUIRE(leases.enable({"one", "first"}, {"api"}));
  for (const auto* damaged : {"junk", R"({"version":99,"credentials":{}})"}) {
    CHECK(
        error_of(leases.keep_allowances("one", scratch.write("old", damaged))).contains("damaged"));
  }
  REQUIRE(leases.keep_allowances("one", scratch / "kept/uses"));
  scratch.write("kept", "in the way");
  CHECK(value().contains("kept"));
  remove(scratch / "kept");
  CHECK(value() == "1");
  CHECK(value().contains("used up"));
}

TEST_CASE_METHOD(Table, "a tenant's credential outlasts the config's of the same name") {
  use(counter());
  const std::map<std::string, CredentialDefinition> own{
      {"api", {.source = {.type = "value", .values = {{"value", "own"}}}, .of_tenant = true}}};
  REQUIRE(leases.enable({"one", "first"}, {"api"}, true, own));
  const auto first = lease().value().id;
  REQUIRE(leases.enable({"one", "first"}, {"api"}, true, own));
  REQUIRE(leases.define({}));
  CHECK(value() == "own");
  CHECK(lease()->id == first);
  CHECK(error_of(leases.enable({"two", "second"}, {"api"}, true, {{"api", {.source = {"none"}}}}))
            .contains("none"));
}

TEST_CASE_METHOD(Table, "a credential that the config drops is no longer lent") {
  use(counter());
  CHECK(error_of(leases.define({{"api", {"sk key", counter()}}})).contains("prefix"));
  CHECK(value() == "1");
  REQUIRE(leases.define({}));
  CHECK(value().contains("no longer defines"));
  CHECK(error_of(leases.settings_of("api")).contains("does not define"));
}

TEST_CASE_METHOD(Table, "a withdrawal touches only its session, and is logged once") {
  use(counter());
  REQUIRE(leases.enable({"two", "second"}, {}));
  REQUIRE(leases.enable({"three", "third"}, {"api"}));
  for (const auto* id : {"two", "three", "unknown"}) leases.withdraw(id, "api");
  CHECK(value() == "1");
  const auto after_the_first = logged;
  leases.withdraw("three", "api");
  CHECK(logged == after_the_first);
}

TEST_CASE_METHOD(Table, "a value is not carried over from the operator's source to a tenant's") {
  use(counter());
  CHECK(value() == "1");
  REQUIRE(leases.enable({"one", "first"}, {"api"}, true,
                        {{"api", {.source = counter(), .of_tenant = true}}}));
  CHECK(loop.run(leases.revoked("", "other")));
  CHECK(value() == "2");
}

TEST_CASE_METHOD(Table, "of two who wait for the last use, one gets it") {
  REQUIRE(leases.define({{"api", {.source = counter(), .max_uses = 1}}}));
  REQUIRE(leases.enable({"one", "first"}, {"api"}));
  std::vector<Result<LeasedValue>> results;
  Jobs jobs;
  for (int count = 0; count < 2; ++count) jobs.spawn(lease_into(leases, results));
  loop.run(jobs.join());
  CHECK(results.at(0));
  CHECK(error_of(results.at(1)).contains("used up"));
}

TEST_CASE_METHOD(Table, "a `ttl` that a reload removes withdraws nothing") {
  REQUIRE(leases.define({{"api", {.source = counter(), .ttl = 1ms}}}));
  REQUIRE(leases.enable({"one", "first"}, {"api"}));
  CHECK(value() == "1");
  use(counter());
  now += 1h;
  loop.run(sleep_for(5ms));
  CHECK(value() == "1");
  CHECK(withdrawals.empty());
}

TEST_CASE_METHOD(Table, "what a proxy says of an unknown session or credential changes nothing") {
  use(counter());
  leases.reject("stranger", "api", lease().value().id);
  CHECK(value() == "1");
  CHECK(leases.check_hosts("one", "other", "a.test"));
  CHECK(error_of(loop.run(leases.lease("one", "other"))).contains("not enabled"));
}

TEST_CASE_METHOD(Table, "allowances that can't be read are not taken for none") {
  use(counter());
  create_symlink(scratch / "loop", scratch / "loop");
  CHECK(error_of(leases.keep_allowances("one", scratch / "loop")).contains("symbolic links"));
}

TEST_CASE_METHOD(Table, "a `ttl` that runs out during a fetch refuses those who wait") {
  const auto while_held =
      fmt::format("while [ -e {} ]; do sleep 0.01; done", (scratch / "hold").native());
  REQUIRE(leases.define({{"api", {.source = counter(while_held), .ttl = 1h}}}));
  REQUIRE(leases.enable({"one", "first"}, {"api"}));
  leases.reject("one", "api", lease().value().id);
  scratch.write("hold", "");
  std::vector<Result<LeasedValue>> results;
  Jobs jobs;
  jobs.spawn(lease_into(leases, results));
  loop.run(next_turn());
  now += 1h;
  remove(scratch / "hold");
  loop.run(jobs.join());
  CHECK(error_of(results.at(0)).contains("`ttl`"));
}

}  // namespace
}  // namespace postern

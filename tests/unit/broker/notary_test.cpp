#include "broker/audit/notary.hpp"

#include "broker/audit/housekeeping.hpp"
#include "broker/audit/keys.hpp"
#include "faults.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "skipping_clock.hpp"
#include "waiting.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

Task<> skip_the_wait_for_seals() {
  co_await next_turn();
  SkippingClock::skip(6s);
  co_await forever();
}

struct Notary {
  Notary() { notary->serve(broker); }

  void configure() {
    REQUIRE(make_private_directory(audit));
    notary->configure(audit, scratch / "state", {});
  }
  // Tidying would otherwise meet whatever the test does to the directory.
  void begin() {
    configure();
    REQUIRE(open("a") == "no error");
    run_until(loop, [this] { return time_since_tidying(audit) < 1h; });
  }
  std::string open(const std::string& stream) {
    return error_of(loop.run(proxy.call(OpenAuditStream{stream, "file"})));
  }
  std::string sign(std::uint64_t seq, const std::string& stream = "a", bool rotated = false) {
    return error_of(loop.run(proxy.call(SignCheckpoint{{stream, seq}, false, rotated})));
  }
  std::filesystem::path file_ending_in(std::string_view extension) const {
    for (const auto& entry : std::filesystem::directory_iterator(audit)) {
      if (entry.path().extension() == extension) return entry.path();
    }
    return {};
  }
  std::string ledger() const { return read_file(file_ending_in(".ledger")).value(); }

  SkippingClock clock;
  Loop loop;
  Scratch scratch;
  CapturedErrors errors;
  std::filesystem::path audit = scratch / "audit";
  std::unique_ptr<AuditNotary> notary = std::make_unique<AuditNotary>();
  std::pair<UniqueFd, UniqueFd> ends = socket_pair().value();
  Channel proxy{std::move(ends.first), "the broker"};
  Channel broker{std::move(ends.second), "the proxy"};
};

TEST_CASE_METHOD(Notary, "a stream waits for the settings, and their number is bounded") {
  CHECK_FALSE(loop.run(within(5ms, proxy.call(OpenAuditStream{"early", "file"}))).has_value());
  configure();
  int opened = 1;
  while (opened < 2000 && open(std::to_string(opened)) == "no error") ++opened;
  CHECK(opened == 1024);
  CHECK(sign(1, "early") == "no error");
}

TEST_CASE_METHOD(Notary, "the proxy has nothing signed for a sealed stream, or for the broker's") {
  begin();
  REQUIRE(notary->write(Record("credential")));
  const auto own = std::string(split(file_ending_in(".jsonl").stem().native(), '-').back());
  REQUIRE(ledger().contains(own));
  CHECK(sign(99, own).contains("no such audit stream"));
  REQUIRE(loop.run(proxy.call(SealAuditStream{{"a"}})));
  CHECK(sign(1).contains("no such audit stream"));
}

TEST_CASE_METHOD(Notary, "the ledger notes, once a minute, a record that is surely on the disk") {
  begin();
  SkippingClock::skip(61s);
  REQUIRE(sign(1) == "no error");
  SkippingClock::skip(3s);
  CHECK(on_a_full_disk([this] { return sign(2); }) == "no error");
  REQUIRE(sign(3) == "no error");
  CHECK_FALSE(ledger().contains("reached"));
  for (const std::uint64_t seq : {4U, 5U}) {
    SkippingClock::skip(3s);
    REQUIRE(sign(seq) == "no error");
  }
  CHECK(ledger().contains(R"("seq":3)"));
  CHECK_FALSE(ledger().contains(R"("seq":4)"));
}

TEST_CASE_METHOD(Notary, "on a full disk no stream opens, and what can't be finished is reported") {
  begin();
  REQUIRE(sign(1) == "no error");
  REQUIRE(notary->write(Record("credential")));
  const auto failures = on_a_full_disk([this] {
    std::array seen{open("b"), error_of(notary->write(Record("credential")))};
    loop.run(race(notary->finish(broker), skip_the_wait_for_seals()));
    notary.reset();
    return seen;
  });
  CHECK(failures[0].contains("cannot write the audit ledger"));
  CHECK(failures[1] != "no error");
  CHECK(errors.text().contains("cannot write the audit ledger"));
  CHECK(errors.text().contains(failures[1]));
}

TEST_CASE_METHOD(Notary,
                 "a record is refused, and leaves no file, if the broker can have no stream") {
  notary->configure(audit, scratch / "state", {});
  const auto problem = [this] { return error_of(notary->write(Record("credential"))); };
  scratch.write("audit", "in the way");
  CHECK(problem().contains("cannot make the directory"));
  remove(audit);
  CHECK(outcome_of(failing("openat", EROFS, {with_bits(2, O_EXCL)}),
                   [&] { return problem().contains("Read-only"); }) == "done");
  scratch.write("state", "in the way");
  CHECK(problem().contains("state"));
  CHECK(is_empty(audit));
}

TEST_CASE_METHOD(Notary, "a ledger that can't be synced is reported") {
  configure();
  const auto write_and_end = [this] {
    std::ignore = notary->write(Record("credential"));
    notary.reset();
    return true;
  };
  CHECK(outcome_of(failing("fdatasync", EIO), write_and_end) == "done");
  CHECK(errors.text().contains("cannot sync the audit ledger"));
}

TEST_CASE_METHOD(Notary, "tidying that keeps failing is reported once") {
  const std::string_view complaint = "cannot open the audit directory";
  begin();
  rename(audit, scratch / "moved");
  REQUIRE(sign(1, "a", true) == "no error");
  run_until(loop, [&] { return errors.text().contains(complaint); });
  REQUIRE(sign(2, "a", true) == "no error");
  notary.reset();
  CHECK(errors.text().find(complaint) == errors.text().rfind(complaint));
}

}  // namespace
}  // namespace postern

#include "proxy/session/ledger.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <map>
#include <set>

#include "catch.hpp"
#include "proxy/core/files.hpp"
#include "proxy/session/spending.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

// The layout of the first three formats. The third has tokens in place of the last two hosts.
struct EarlierLedger {
  struct HostBytes {
    std::uint64_t hash;
    std::uint64_t uploaded;
  };
  std::array<char, 16> format = std::to_array("postern-ledger2");
  std::uint64_t policy_number = 7;
  std::uint64_t connection_number = 8;
  std::uint32_t frozen = 1;
  std::uint32_t audit_quota_whole_at = 9;
  std::uint64_t uploaded = 10;
  std::array<std::array<std::uint32_t, 2>, 61> seconds{{{11, 12}}};
  std::array<HostBytes, 977> hosts{};

  void enter(std::uint64_t hash, std::uint64_t bytes) {
    auto slot = hash % hosts.size();
    while (hosts.at(slot).hash != 0) slot = (slot + 1) % hosts.size();
    hosts.at(slot) = {hash, bytes};
  }

  std::filesystem::path write(const Scratch& scratch) const {
    const auto bytes = std::bit_cast<std::array<char, sizeof(EarlierLedger)>>(*this);
    return scratch.write("ledger", std::string(bytes.begin(), bytes.end()) + "api.test\n");
  }
};

Ledger resume_ledger(const std::filesystem::path& path) {
  auto ledger = Ledger::open(UniqueFd(::open(path.c_str(), O_RDWR | O_CLOEXEC)), true);
  REQUIRE(error_of(ledger) == "no error");
  return std::move(*ledger);
}

TEST_CASE("an earlier ledger keeps every host's account, and has spent no tokens") {
  EarlierLedger earlier;
  const bool is_first = GENERATE(false, true);
  if (is_first) earlier.format = std::to_array("postern-ledger1");
  // The last two slots, a host that went round from there, one that moves, and one that then
  // meets another.
  const std::map<std::uint64_t, std::uint64_t> accounts{
      {975, 100}, {976, 200}, {976 + 977, 300}, {5000, 400}, {975 * 3, 500}};
  for (const auto& [hash, bytes] : accounts) earlier.enter(hash, bytes);
  REQUIRE(earlier.hosts.at(975).uploaded == 100);
  REQUIRE(earlier.hosts.at(976).uploaded == 200);
  REQUIRE(earlier.hosts.at(0).uploaded == 300);
  const Scratch scratch;
  const auto path = earlier.write(scratch);

  {
    Ledger ledger = resume_ledger(path);
    CHECK(Spending(ledger).tokens() == Tokens());
    Spending(ledger).spend({1, 2, 3, 4});
  }
  Ledger ledger = resume_ledger(path);
  LedgerCounts& counts = ledger.counts();
  CHECK(read_file(path).value().starts_with("postern-ledger4"));
  CHECK(Spending(ledger).tokens() == Tokens{1, 2, 3, 4});
  CHECK(std::ranges::count_if(counts.hosts, [](const auto& host) { return host.hash != 0; }) == 5);
  for (const auto& [hash, bytes] : accounts) CHECK(counts.account_of(hash) == bytes);
  CHECK(counts.policy_number == 7);
  CHECK(counts.connection_number == 8);
  CHECK(counts.frozen == 1);
  CHECK(counts.audit_quota_whole_at == (is_first ? 0 : 9));
  CHECK(counts.uploaded == 10);
  CHECK(counts.seconds.front() == (std::uint64_t{11} << 32U | 12U));
  const auto names = ledger.read_new_names().value();
  REQUIRE(names.size() == 1);
  CHECK(names.front().to_string() == "api.test");
}

TEST_CASE("a full ledger of the second format refills no host's account") {
  EarlierLedger earlier;
  std::map<std::uint64_t, std::uint64_t> accounts;
  for (std::uint64_t host = 1; host <= earlier.hosts.size(); ++host) {
    accounts[host * 0x9e3779b97f4a7c15] = host;
  }
  for (const auto& [hash, bytes] : accounts) earlier.enter(hash, bytes);
  const Scratch scratch;
  Ledger ledger = resume_ledger(earlier.write(scratch));
  LedgerCounts& counts = ledger.counts();

  for (const auto& [hash, bytes] : accounts) CHECK(counts.account_of(hash) >= bytes);
  std::uint64_t sum = 0;
  for (const auto& host : counts.hosts) sum += host.uploaded;
  CHECK(sum == 977 * 978 / 2);
  CHECK(Spending(ledger).tokens() == Tokens());
}

TEST_CASE("a ledger of the third format opens whole, wherever its migration was cut short") {
  EarlierLedger earlier;
  earlier.format = std::to_array("postern-ledger3");
  earlier.hosts.at(5) = {975 + 5, 100};
  earlier.hosts.at(975) = {1, 2};
  earlier.hosts.at(976) = {3, 4};
  const Scratch scratch;
  const auto path = earlier.write(scratch);
  const auto before = read_file(path).value();
  resume_ledger(path);
  const auto added = read_file(path).value().substr(before.size());

  for (const std::size_t written :
       {std::size_t{0}, std::size_t{1}, std::size_t{4096}, added.size() - 3, added.size()}) {
    Ledger ledger = resume_ledger(scratch.write("cut", before + added.substr(0, written)));
    CHECK(Spending(ledger).tokens() == Tokens{1, 2, 3, 4});
    CHECK(ledger.counts().account_of(975 + 5) == 100);
    CHECK(ledger.counts().policy_number == 7);
    CHECK(ledger.read_new_names().value() == std::vector{Hostname::parse("api.test").value()});
  }
}

std::filesystem::path begin_ledger(const Scratch& scratch) {
  auto path = scratch.write("ledger", "");
  REQUIRE(Ledger::open(UniqueFd(::open(path.c_str(), O_RDWR | O_CLOEXEC)), false).has_value());
  return path;
}

TEST_CASE("a damaged head is refused") {
  const Scratch scratch;
  auto bytes = read_file(begin_ledger(scratch)).value();
  bytes.at(GENERATE(14U, 16U, 17U, 23U)) ^= 1;
  const auto path = scratch.write("damaged", bytes);
  CHECK(!Ledger::open(UniqueFd(::open(path.c_str(), O_RDWR | O_CLOEXEC)), true).has_value());
}

// Runs `work` here and in another process at once, each with a place of its own in the ledger.
void in_two_proxies(const std::filesystem::path& path, const auto& work) {
  Ledger ledger = resume_ledger(path);
  const pid_t other = ::fork();
  REQUIRE(other >= 0);
  ledger.join();
  work(ledger, other == 0 ? "a" : "b");
  if (other == 0) ::_exit(0);
  int status = 1;
  ::waitpid(other, &status, 0);
  REQUIRE(status == 0);
}

TEST_CASE("two proxies spend each budget once") {
  const Scratch scratch;
  const auto path = begin_ledger(scratch);
  const Host host(Hostname::parse("a.test").value());
  const Budget budget =
      GENERATE(Budget{.upload_bytes = 6 * 5000}, Budget{.upload_bytes_per_host = 6 * 5000},
               Budget{.requests_per_minute = 5000});
  const auto spend_all = [&](Ledger& ledger, const char* /*who*/) {
    Spending spending(ledger);
    spending.set_budget(budget);
    while (spending.begin_flow(host, 0)) ledger.counts().count_decision("allowed");
  };
  in_two_proxies(path, spend_all);

  Ledger ledger = resume_ledger(path);
  spend_all(ledger, "");  // both may have given way to each other for the last request
  CHECK(ledger.counts().decisions_by_code() ==
        std::map<std::string, std::uint64_t>{{"allowed", 5000}});
  CHECK(ledger.counts().uploaded == 6UL * 5000);
  CHECK(ledger.counts().uploaded_to("a.test") == 6UL * 5000);
  CHECK(Spending(ledger).requests_in_last_minute() == 5000);
}

TEST_CASE("two proxies lose none of each other's names") {
  const Scratch scratch;
  const auto path = begin_ledger(scratch);
  in_two_proxies(path, [](Ledger& ledger, const char* who) {
    for (int number = 0; number < 500; ++number) {
      const auto name = Hostname::parse(fmt::format("{}{}.test", who, number)).value();
      for (bool added = false; !added;) {
        const Ledger::NamesLock lock(ledger);
        added = ledger.read_new_names() && ledger.add_name(name, lock);
      }
    }
  });
  std::set<std::string> names;
  const auto saved = resume_ledger(path).read_new_names().value();
  for (const auto& name : saved) names.insert(name.to_string());
  CHECK(names.size() == 1000);
}

TEST_CASE("another proxy's connections count until it dies") {
  const Scratch scratch;
  Ledger ledger = resume_ledger(begin_ledger(scratch));
  const pid_t other = ::fork();
  REQUIRE(other >= 0);
  ledger.join();
  Spending spending(ledger);
  spending.set_budget({.connections = 1});
  Spending::Seat seat(spending);
  if (other == 0) {
    std::ignore = seat.take();
    ::raise(SIGSTOP);
    ::_exit(0);
  }
  ::waitpid(other, nullptr, WUNTRACED);
  CHECK(!seat.take());
  ::kill(other, SIGKILL);
  ::waitpid(other, nullptr, 0);
  CHECK(seat.take());
}

}  // namespace
}  // namespace postern

#include "proxy/session/ledger.hpp"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <map>

#include "catch.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

// The layout of the first two formats.
struct EarlierLedger {
  std::array<char, 16> format = std::to_array("postern-ledger2");
  std::uint64_t policy_number = 7;
  std::uint64_t connection_number = 8;
  std::uint32_t frozen = 1;
  std::uint32_t audit_quota_whole_at = 9;
  std::uint64_t uploaded = 10;
  std::array<LedgerCounts::Second, 61> seconds{{{11, 12}}};
  std::array<LedgerCounts::HostBytes, 977> hosts{};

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
    CHECK(ledger.counts().tokens == Tokens());
    ledger.counts().tokens = {1, 2, 3, 4};
  }
  Ledger ledger = resume_ledger(path);
  LedgerCounts& counts = ledger.counts();
  CHECK(counts.format == std::to_array("postern-ledger3"));
  CHECK(counts.tokens == Tokens{1, 2, 3, 4});
  CHECK(std::ranges::count(counts.hosts, 0U, &LedgerCounts::HostBytes::hash) == 975 - 5);
  for (const auto& [hash, bytes] : accounts) CHECK(counts.uploaded_to(hash) == bytes);
  CHECK(counts.policy_number == 7);
  CHECK(counts.connection_number == 8);
  CHECK(counts.frozen == 1);
  CHECK(counts.audit_quota_whole_at == (is_first ? 0 : 9));
  CHECK(counts.uploaded == 10);
  CHECK(counts.seconds.front().requests == 12);
  const auto names = ledger.read_names().value();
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

  for (const auto& [hash, bytes] : accounts) CHECK(counts.uploaded_to(hash) >= bytes);
  std::uint64_t sum = 0;
  for (const auto& host : counts.hosts) sum += host.uploaded;
  CHECK(sum == 977 * 978 / 2);
  CHECK(counts.tokens == Tokens());
}

}  // namespace
}  // namespace postern

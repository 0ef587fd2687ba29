#include "proxy/session/ledger.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr auto ledger_format = std::to_array("postern-ledger3");
constexpr auto second_ledger_format = std::to_array("postern-ledger2");
constexpr auto first_ledger_format = std::to_array("postern-ledger1");
static_assert(sizeof(LedgerCounts) == 16168, "the file's layout is part of its format");

// Written out in full, so that no later store to the mapping needs room on the disk.
Result<> begin_ledger_file(int file) {
  std::string bytes(sizeof(LedgerCounts), '\0');
  bytes.replace(0, ledger_format.size(), ledger_format.data(), ledger_format.size());
  const auto written = write_all(file, bytes);
  if (!written) return fail("cannot write the session's ledger: {}", written.error().message);
  return {};
}

// The first format had `frozen` in all of the 64 bits that it now shares with the audit quota.
void migrate_first_ledger(LedgerCounts& counts) {
  counts.frozen = (counts.frozen | counts.audit_quota_whole_at) != 0 ? 1 : 0;
  counts.audit_quota_whole_at = 0;
  counts.format = second_ledger_format;
}

// The second had two more hosts where `tokens` is, and so each host in another place.
void migrate_second_ledger(LedgerCounts& counts) {
  LedgerCounts next = counts;
  const auto last_hosts =
      std::bit_cast<std::array<LedgerCounts::HostBytes, 2>>(std::exchange(next.tokens, {}));
  next.hosts = {};
  const auto enter = [&next](const LedgerCounts::HostBytes& host) {
    if (host.hash != 0) next.uploaded_to(host.hash) += host.uploaded;
  };
  std::ranges::for_each(counts.hosts, enter);
  std::ranges::for_each(last_hosts, enter);
  next.format = ledger_format;
  counts = next;
}

}  // namespace

std::uint64_t& LedgerCounts::uploaded_to(std::uint64_t host_hash) {
  for (std::size_t step = 0; step < hosts.size(); ++step) {
    auto& account = hosts.at((host_hash % hosts.size() + step) % hosts.size());
    if (account.hash == 0) account.hash = host_hash;
    if (account.hash == host_hash) return account.uploaded;
  }
  return hosts.at(host_hash % hosts.size()).uploaded;
}

void Ledger::Unmap::operator()(LedgerCounts* counts) const {
  ::munmap(counts, sizeof *counts);
}

Result<Ledger> Ledger::open(UniqueFd file, bool resumed) {
  if (file && !resumed) {
    if (auto begun = begin_ledger_file(file.get()); !begun) return pass(begun);
  }
  if (file && ::lseek(file.get(), 0, SEEK_END) < static_cast<off_t>(sizeof(LedgerCounts))) {
    return fail("the session's ledger in the state directory is cut short");
  }
  void* memory = ::mmap(nullptr, sizeof(LedgerCounts), PROT_READ | PROT_WRITE,
                        file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file.get(), 0);
  if (memory == MAP_FAILED) return fail_errno("cannot map the session's ledger");
  Ledger ledger(std::move(file), static_cast<LedgerCounts*>(memory));
  if (ledger.counts_->format == first_ledger_format) migrate_first_ledger(*ledger.counts_);
  if (ledger.counts_->format == second_ledger_format) migrate_second_ledger(*ledger.counts_);
  if (ledger.file_ && ledger.counts_->format != ledger_format) {
    return fail("the session's ledger in the state directory is damaged, or needs a newer Postern");
  }
  return ledger;
}

Result<std::vector<Hostname>> Ledger::read_names() {
  std::vector<Hostname> names;
  if (!file_) return names;
  if (::lseek(file_.get(), sizeof(LedgerCounts), SEEK_SET) < 0) {
    return fail_errno("cannot read its ledger");
  }
  auto text = read_all(file_.get());
  if (!text) return fail("cannot read its ledger: {}", text.error().message);
  auto lines = split(*text, '\n');
  // A line without its end was never answered, and is written over.
  end_ = sizeof(LedgerCounts) + text->size() - lines.back().size();
  lines.pop_back();
  for (const auto line : lines) {
    auto name = Hostname::parse(line);
    if (!name) return fail("the session's ledger in the state directory is damaged");
    names.push_back(std::move(*name));
  }
  return names;
}

Result<> Ledger::add_name(const Hostname& name) {
  if (!file_) return {};
  const std::string line = name.to_string() + "\n";
  const auto written = ::pwrite(file_.get(), line.data(), line.size(), static_cast<off_t>(end_));
  if (written != static_cast<ssize_t>(line.size()))
    return fail("cannot write the session's ledger");
  end_ += line.size();
  return {};
}

}  // namespace postern

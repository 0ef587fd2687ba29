#include "proxy/session/ledger_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "proxy/core/files.hpp"
#include "proxy/core/tokens.hpp"
#include "proxy/session/ledger.hpp"

namespace postern {
namespace {

using LedgerFormat = std::array<char, 16>;
constexpr LedgerFormat ledger_format = std::to_array("postern-ledger4");
constexpr LedgerFormat third_ledger_format = std::to_array("postern-ledger3");
constexpr LedgerFormat second_ledger_format = std::to_array("postern-ledger2");
constexpr LedgerFormat first_ledger_format = std::to_array("postern-ledger1");

struct LedgerHead {
  LedgerFormat format;
  std::uint64_t counts_at;
};
static_assert(sizeof(LedgerCounts) == 20448, "the file's layout is part of its format");

// The start of the first three formats, which the names followed.
struct EarlierLedgerCounts {
  struct Second {
    std::uint32_t time;
    std::uint32_t requests;
  };
  struct HostBytes {
    std::uint64_t hash;
    std::uint64_t uploaded;
  };

  LedgerFormat format;
  std::uint64_t policy_number;
  std::uint64_t connection_number;
  std::uint32_t frozen;
  std::uint32_t audit_quota_whole_at;  // in the first format, more of `frozen`
  std::uint64_t uploaded;
  std::array<Second, 61> seconds;
  std::array<HostBytes, 975> hosts;
  std::array<HostBytes, 2> last_hosts;  // in the third format, `Tokens`
};
static_assert(sizeof(EarlierLedgerCounts) == 16168);

template <class T>
std::string_view ledger_bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::unexpected<Error> ledger_is_cut_short() {
  return fail("the session's ledger in the state directory is cut short");
}

void carry_counts_over(const EarlierLedgerCounts& earlier, LedgerCounts& counts) {
  const bool is_first = earlier.format == first_ledger_format;
  counts.policy_number = earlier.policy_number;
  counts.connection_number = earlier.connection_number;
  counts.frozen = earlier.frozen != 0 || (is_first && earlier.audit_quota_whole_at != 0) ? 1 : 0;
  counts.audit_quota_whole_at = is_first ? 0 : earlier.audit_quota_whole_at;
  counts.uploaded = earlier.uploaded;
  for (std::size_t at = 0; at < earlier.seconds.size(); ++at) {
    const auto& second = earlier.seconds.at(at);
    counts.seconds.at(at) = std::uint64_t{second.time} << 32U | second.requests;
  }
  if (earlier.format == third_ledger_format) {
    // Each stays in its place, so that a host that shares an account keeps to the same one.
    for (std::size_t at = 0; at < earlier.hosts.size(); ++at) {
      counts.hosts.at(at).hash = earlier.hosts.at(at).hash;
      counts.hosts.at(at).uploaded = earlier.hosts.at(at).uploaded;
    }
    const auto tokens = std::bit_cast<Tokens>(earlier.last_hosts);
    counts.tokens_in = tokens.in;
    counts.tokens_out = tokens.out;
    counts.tokens_cached = tokens.cached;
    counts.tokens_cache_write = tokens.cache_write;
    return;
  }
  const auto enter = [&counts](const EarlierLedgerCounts::HostBytes& host) {
    if (host.hash != 0) counts.account_of(host.hash) += host.uploaded;
  };
  std::ranges::for_each(earlier.hosts, enter);
  std::ranges::for_each(earlier.last_hosts, enter);
}

// The new form goes behind the old, which holds until one small write turns the head to it.
Result<std::size_t> migrate_ledger_file(int file) {
  auto bytes = read_ledger_from(file, 0);
  if (!bytes) return pass(bytes);
  if (bytes->size() < sizeof(EarlierLedgerCounts)) return ledger_is_cut_short();
  const auto earlier = std::make_unique<EarlierLedgerCounts>();
  std::memcpy(earlier.get(), bytes->data(), sizeof *earlier);
  const auto counts = std::make_unique<LedgerCounts>();
  carry_counts_over(*earlier, *counts);

  // What an interrupted migration has left begins with a zero, which no name has.
  auto names = std::string_view(*bytes).substr(sizeof *earlier);
  names = names.substr(0, names.find('\0'));
  const std::size_t end = sizeof *earlier + names.size();
  std::string rest(alignof(LedgerCounts) - (end % alignof(LedgerCounts)), '\0');
  const LedgerHead head{ledger_format, end + rest.size()};
  rest.append(ledger_bytes_of(*counts)).append(names);
  if (auto written = write_ledger_at(file, end, rest); !written) return pass(written);
  if (::fdatasync(file) != 0) return fail_errno("cannot write the session's ledger");
  if (auto turned = write_ledger_at(file, 0, ledger_bytes_of(head)); !turned) return pass(turned);
  return head.counts_at;
}

}  // namespace

Result<std::string> read_ledger_from(int file, std::size_t offset) {
  std::string bytes;
  std::array<char, 4096> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init): read into
  while (bytes.size() <= default_file_limit) {
    const auto got =
        ::pread(file, piece.data(), piece.size(), static_cast<off_t>(offset + bytes.size()));
    if (got < 0) return fail_errno("cannot read the session's ledger");
    if (got == 0) return bytes;
    bytes.append(piece.data(), static_cast<std::size_t>(got));
  }
  return fail("the session's ledger in the state directory is damaged");
}

Result<> write_ledger_at(int file, std::size_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto written = ::pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written <= 0) return fail_errno("cannot write the session's ledger");
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::size_t>(written);
  }
  return {};
}

// Written out in full, so that no later store to the mapping needs room on the disk.
Result<std::size_t> begin_ledger_file(int file) {
  const LedgerHead head{ledger_format, sizeof(LedgerHead)};
  std::string bytes(ledger_bytes_of(head));
  bytes.append(sizeof(LedgerCounts), '\0');
  if (auto written = write_ledger_at(file, 0, bytes); !written) return pass(written);
  return head.counts_at;
}

Result<std::size_t> resume_ledger_file(int file) {
  LedgerHead head{};
  struct stat status{};
  const auto got = ::pread(file, &head, sizeof head, 0);
  if (got < 0 || ::fstat(file, &status) != 0) return fail_errno("cannot read the session's ledger");
  if (got < static_cast<ssize_t>(sizeof head)) return ledger_is_cut_short();
  if (head.format == first_ledger_format || head.format == second_ledger_format ||
      head.format == third_ledger_format) {
    return migrate_ledger_file(file);
  }
  if (head.format != ledger_format || head.counts_at < sizeof head ||
      head.counts_at > default_file_limit || head.counts_at % alignof(LedgerCounts) != 0) {
    return fail("the session's ledger in the state directory is damaged, or needs a newer Postern");
  }
  if (static_cast<std::uint64_t>(status.st_size) < head.counts_at + sizeof(LedgerCounts)) {
    return ledger_is_cut_short();
  }
  return head.counts_at;
}

}  // namespace postern

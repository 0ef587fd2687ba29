// What a session has used up. In a file, it outlasts the death of every process: each count is in
// the kernel's page cache before the byte that it pays for is sent.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "proxy/core/names/hostname.hpp"
#include "proxy/core/tokens.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

// The start of the file, in this machine's byte order. The names that the session has looked up
// follow it in order, one a line. Any change to either needs a new `format`.
struct LedgerCounts {
  struct Second {
    std::uint32_t time;
    std::uint32_t requests;
  };
  struct HostBytes {
    std::uint64_t hash;  // 0: free
    std::uint64_t uploaded;
  };

  std::array<char, 16> format;
  std::uint64_t policy_number;
  std::uint64_t connection_number;
  std::uint32_t frozen;
  std::uint32_t audit_quota_whole_at;  // in seconds since the epoch
  std::uint64_t uploaded;
  std::array<Second, 61> seconds;  // by time, modulo their number
  std::array<HostBytes, 975> hosts;
  Tokens tokens;

  // When every account is taken, a new host shares another's.
  std::uint64_t& uploaded_to(std::uint64_t host_hash);
};

class Ledger {
 public:
  // An empty file is begun, unless the session is `resumed`. With no file, it is in memory.
  static Result<Ledger> open(UniqueFd file, bool resumed);

  LedgerCounts& counts() { return *counts_; }
  const LedgerCounts& counts() const { return *counts_; }
  Result<std::vector<Hostname>> read_names();
  Result<> add_name(const Hostname& name);

 private:
  struct Unmap {
    void operator()(LedgerCounts* counts) const;
  };
  Ledger(UniqueFd file, LedgerCounts* counts) : file_(std::move(file)), counts_(counts) {}

  UniqueFd file_;
  std::unique_ptr<LedgerCounts, Unmap> counts_;
  std::size_t end_ = sizeof(LedgerCounts);
};

}  // namespace postern

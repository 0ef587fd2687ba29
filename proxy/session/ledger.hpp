// What a session has used up. In a file, it outlasts the death of every process: each count is in
// the kernel's page cache before the byte that it pays for is sent. After a takeover several
// proxies count in one file at once.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "proxy/core/names/hostname.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

using SharedCount = std::atomic<std::uint64_t>;
static_assert(SharedCount::is_always_lock_free, "only such a count works across processes");

// In this machine's byte order. The names that the session has looked up follow it in order, one a
// line. A predecessor may be counting in it, so nothing can move: a new count takes from `spare`.
struct LedgerCounts {
  struct HostBytes {
    SharedCount hash;  // 0: free
    SharedCount uploaded;
  };
  struct Decisions {
    SharedCount hash;  // likewise
    SharedCount count;
    std::array<SharedCount, 4> code;  // its text, since releases number their reasons differently
  };

  SharedCount policy_number;
  SharedCount policy_digest;  // 0: unknown
  SharedCount connection_number;
  SharedCount frozen;
  SharedCount audit_quota_whole_at;  // in seconds since the epoch
  SharedCount audit_bytes;
  SharedCount uploaded;
  SharedCount downloaded;
  SharedCount allowed;
  SharedCount refused;
  SharedCount tokens_in;
  SharedCount tokens_out;
  SharedCount tokens_cached;
  SharedCount tokens_cache_write;
  // By time, modulo their number. Each has its time in the upper half, and requests in the lower.
  std::array<SharedCount, 61> seconds;
  std::array<SharedCount, 64> connections;  // open now, by the place of the proxy that has them
  std::array<Decisions, 64> decisions;
  SharedCount allowed_before_start;  // which a takeover is not
  SharedCount refused_before_start;
  SharedCount starts;  // that have been logged
  std::array<SharedCount, 80> spare;
  std::array<HostBytes, 975> hosts;

  // When every account is taken, a new host shares another's.
  SharedCount& uploaded_to(std::string_view host);
  SharedCount& account_of(std::uint64_t host_hash);
  void count_decision(std::string_view reason_code);
  std::map<std::string, std::uint64_t> decisions_by_code() const;
};

class Ledger {
 public:
  // An empty file is begun, unless the session is `resumed`. With no file, it is in memory.
  static Result<Ledger> open(UniqueFd file, bool resumed);

  bool has_file() const { return static_cast<bool>(file_); }
  LedgerCounts& counts() { return *counts_; }
  const LedgerCounts& counts() const { return *counts_; }

  // Takes a place among the proxies that serve the session. The kernel frees it when this one dies.
  void join();
  void count_connection(std::int64_t change);
  // Whether the proxies that are alive have more than `limit` open together.
  bool has_more_connections_than(std::uint64_t limit) const;

  // While it lives, no other proxy adds a name.
  class NamesLock {
   public:
    explicit NamesLock(const Ledger& ledger);
    NamesLock(const NamesLock&) = delete;
    NamesLock& operator=(const NamesLock&) = delete;
    ~NamesLock();
    // False if another proxy is stuck with it.
    explicit operator bool() const { return is_held_; }

   private:
    const Ledger& ledger_;
    bool is_held_ = true;
  };
  // Those that this has neither read nor added yet.
  Result<std::vector<Hostname>> read_new_names();
  // Only right after `read_new_names`, under the same lock.
  Result<> add_name(const Hostname& name, const NamesLock& lock);

 private:
  struct Unmap {
    std::size_t size;
    void operator()(char* start) const;
  };
  Ledger(UniqueFd file, char* start, std::size_t counts_at);

  UniqueFd file_;
  std::unique_ptr<char, Unmap> mapping_;
  LedgerCounts* counts_;
  std::size_t end_;
  std::optional<std::size_t> place_;
  std::uint64_t own_connections_ = 0;
};

}  // namespace postern

// Holds one session to its budget.
#pragma once

#include "proxy/core/names/destination.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/core/tokens.hpp"
#include "proxy/policy/settings.hpp"
#include "proxy/session/ledger.hpp"

namespace postern {

// Everything is counted whether or not it is limited, so a limit that comes later finds it spent.
// Another proxy may spend from the same ledger, so each count is taken first and checked after.
class Spending {
 public:
  explicit Spending(Ledger& ledger) : ledger_(ledger), counts_(ledger.counts()) {}
  void set_budget(const Budget& budget) { budget_ = budget; }

  // A connection's place among those that the budget lets be open at once.
  class Seat {
   public:
    explicit Seat(Spending& spending) : spending_(spending) {}
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();
    Verdict<> take();

   private:
    Spending& spending_;
    bool taken_ = false;
  };

  // Counts a request or a tunnel, and its host's name, which leaves too. Refuses, and counts
  // nothing, unless `announced` more bytes would fit. Gives the host's account.
  Verdict<SharedCount*> begin_flow(const Host& host, std::uint64_t announced);
  // Counts all of the bytes, or refuses them all.
  Verdict<> upload(SharedCount& host_account, std::uint64_t bytes);

  // Tokens are known only once they are spent, so the budget refuses what comes after.
  void spend(const Tokens& tokens);
  Verdict<> check_tokens() const;

  Tokens tokens() const;
  std::uint64_t uploaded() const { return counts_.uploaded; }
  std::uint64_t requests_in_last_minute() const;

 private:
  Verdict<> check_room(std::uint64_t uploaded, std::uint64_t to_host, std::uint64_t bytes) const;
  Verdict<> check_rate(std::uint64_t more_requests) const;

  Ledger& ledger_;
  LedgerCounts& counts_;
  Budget budget_;
};

}  // namespace postern

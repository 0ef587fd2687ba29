// How much one session may write to the audit log: an hour's quota at once, refilled evenly.
#pragma once

#include "proxy/audit/record.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/core/time.hpp"
#include "proxy/io/loop.hpp"
#include "proxy/session/ledger.hpp"

namespace postern {

class Session;

class AuditQuota {
 public:
  AuditQuota(Session& session, std::optional<std::uint64_t> bytes_an_hour, LedgerCounts& ledger);

  void charge(const Record& record);
  // While this refuses, no flow may begin, and refusals are only counted.
  Verdict<> check();
  // The count goes into one `quota` record a second.
  void count_refusal();
  void log_refusals();

 private:
  void refill();
  void catch_up();
  Task<> log_refusals_soon();

  Session& session_;
  LedgerCounts& ledger_;
  std::optional<double> quota_;
  double left_ = 0;
  std::uint64_t bytes_seen_ = ledger_.audit_bytes;
  bool spent_ = false;
  bool is_free_ = false;  // the record that is being logged
  Clock::time_point refilled_ = Clock::now();
  std::uint64_t refused_ = 0;
  Jobs timer_;
};

}  // namespace postern

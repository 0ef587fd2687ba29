// A filter as SQL.
#pragma once

#include "app/audit/filter.hpp"
#include "app/audit/index/database.hpp"

namespace postern {

// Selects the ids of the terms that stand for these values.
std::string select_terms(AuditField field, const std::vector<std::string>& values);
// Selects the terms of the sessions that the filter's sessions and labels admit. Empty: all.
std::string select_sessions(const AuditFilter& filter);

// Milliseconds since the epoch.
struct TimeSpan {
  static TimeSpan of(const AuditFilter& filter);
  std::int64_t since;
  std::int64_t until;  // left out
};

// Selects `time` and `record` from `found`, ending in a WHERE clause that can be added to.
std::string select_records(Database& database, const AuditFilter& filter, TimeSpan span);

}  // namespace postern

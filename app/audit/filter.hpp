// Which records somebody wants.
#pragma once

#include <functional>
#include <set>

#include "proxy/audit/record_view.hpp"
#include "proxy/core/result.hpp"

namespace postern {

// A record must meet every member that is set. Within a list one value is enough, except that all
// labels must match.
struct AuditFilter {
  std::vector<std::string> sessions;  // names or ids
  std::vector<std::string> labels;    // KEY=VALUE, of the record's session
  std::vector<std::string> events;
  std::vector<std::string> hosts;  // `host` or `other_name`; `*.example.com` is all below that name
  std::vector<std::string> addresses;  // a `close`; in the index, its decision too
  std::vector<std::string> decisions;
  std::vector<std::string> reasons;  // codes, or the kinds `policy`, `evasion` and `failure`
  std::vector<std::string> credentials;
  std::string path;  // part of it
  // A search box: part of any value that the lists above can match, or of a session's name, in any
  // letter case. If it starts with `/`, part of a path.
  std::string text;
  std::optional<WallTime> since;
  std::optional<WallTime> until;  // the first moment that is left out
};

// Checks what a user gave, and spells it as the log does. What follows takes only such filters.
Result<AuditFilter> normalize(AuditFilter filter);

// The numbers are stored in the index.
enum class AuditField { session_id = 1, event, host, address, decision, reason, credential, flow };

// Visits the values by which a record can be found.
void for_each_term(const RecordView& record,
                   const std::function<void(AuditField, const std::string&)>& visit);
// The lists other than sessions and labels, if they are not empty.
std::vector<std::pair<AuditField, const std::vector<std::string>*>> term_lists(
    const AuditFilter& filter);

// Applies a filter to records as they are read. It learns labels from the `session` records.
class AuditMatcher {
 public:
  explicit AuditMatcher(AuditFilter filter) : filter_(std::move(filter)) {}
  // For a session that had the filter's labels before the first record that this will see.
  void admit_session(const std::string& id) { labelled_sessions_.insert(id); }
  bool matches(const RecordView& record);

 private:
  void note_labels(const std::string& id, const std::map<std::string, std::string>& labels);
  bool matches_session(const RecordView& record) const;
  bool matches_terms(const RecordView& record) const;

  AuditFilter filter_;
  std::set<std::string> labelled_sessions_;
};

}  // namespace postern

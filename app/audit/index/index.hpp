// Searches and sums over audit directories. Each directory gets an `index.sqlite`, or a temporary
// index if it can't be written. The index only says where records are: their text comes from the
// JSON Lines files.
//
// Every call blocks. An `AuditIndex` is for one thread at a time; any number of them, in any number
// of processes, may share a directory. To follow the log, give `position()` to an `AuditReader` and
// filter with an `AuditMatcher`. verify.hpp tells the state of the chain.
#pragma once

#include "app/audit/filter.hpp"
#include "app/audit/reader.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/tokens.hpp"

namespace postern {

struct AuditPaging {
  std::uint64_t limit = 100;  // 0: all
  bool newest_first = true;
  std::string after;  // the `next` of the page before
};

struct AuditPage {
  std::vector<std::string> records;  // each is a JSON object, as the log has it
  std::string next;                  // empty on the last page
};

// A flow counts when it is decided, its bytes when a `progress` or `close` reports them, and its
// tokens when it closes.
struct TrafficTotals {
  std::uint64_t allowed = 0;
  std::uint64_t denied = 0;
  std::uint64_t evasions = 0;  // denials and closes with a reason of that kind
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_in = 0;
  Tokens tokens;

  TrafficTotals& operator+=(const TrafficTotals& other);
};
BOOST_DESCRIBE_STRUCT(TrafficTotals, (), (allowed, denied, evasions, bytes_out, bytes_in, tokens))

struct TimelineBucket {
  WallTime start;
  TrafficTotals totals;
};

struct DestinationTotals {
  std::string host;  // empty for flows that named none
  TrafficTotals totals;
};

struct LoggedSession {
  std::string id;
  std::string name;
  WallTime started;
  std::optional<WallTime> ended;
  bool live = false;  // false with no `ended`: its process died, or this is a copy of the log
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> details;  // node, user, directory, program, and so on
  TrafficTotals totals;
};

struct IndexOverview {
  std::uint64_t records = 0;
  std::uint64_t unreadable_lines = 0;
  std::optional<WallTime> first;
  std::optional<WallTime> last;
};
BOOST_DESCRIBE_STRUCT(IndexOverview, (), (records, unreadable_lines, first, last))

// Bytes read so far, of all that this refresh has to read.
using IndexProgress = std::function<void(std::uint64_t done, std::uint64_t total)>;

class DirectoryIndex;
class Statement;

class AuditIndex {
 public:
  enum class Start { reuse, rebuild };
  // Call `refresh` next.
  static Result<AuditIndex> open(const AuditDirectories& directories, Start start = Start::reuse);
  AuditIndex(AuditIndex&& other) noexcept;
  ~AuditIndex();

  // Takes in what has been written, and drops what has been removed. With nothing new it costs a
  // `stat` for each file.
  Result<> refresh(const IndexProgress& progress = {});
  Result<IndexOverview> overview();
  // Just past what has been taken in.
  Result<LogPosition> position();

  // Filters must have been through `normalize`.
  Result<AuditPage> search(const AuditFilter& filter, const AuditPaging& paging);
  // The same in constant memory, until `visit` gives false. The result is the page's `next`.
  Result<std::string> for_each(const AuditFilter& filter, const AuditPaging& paging,
                               const std::function<bool(const RecordView&)>& visit);
  // The decision, any `progress`, and the `close`. Empty if there is no such flow.
  Result<std::vector<std::string>> flow(const std::string& id);
  // The decisions of allowed flows that a running Postern has not closed yet, newest first.
  Result<std::vector<std::string>> open_flows(std::size_t limit);

  // Of a filter, the sums heed sessions, labels, hosts, and the times, widened to whole seconds.

  // The buckets that are not empty, in order. Each starts at a multiple of `width` since the epoch.
  // Whole minutes and whole hours are quickest.
  Result<std::vector<TimelineBucket>> timeline(const AuditFilter& filter,
                                               std::chrono::seconds width);
  // Most bytes out first. A limit of 0 gives all.
  Result<std::vector<DestinationTotals>> top_destinations(const AuditFilter& filter,
                                                          std::size_t limit);
  // Newest first. It heeds sessions, labels and the times; the totals are of the whole session.
  Result<std::vector<LoggedSession>> sessions(const AuditFilter& filter, std::size_t limit);

 private:
  AuditIndex();
  // Runs the query in each directory.
  Result<> for_each_row(std::string_view sql, const std::function<void(const Statement&)>& visit);

  std::vector<std::unique_ptr<DirectoryIndex>> parts_;
};

}  // namespace postern

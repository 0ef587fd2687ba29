// The parts of `AuditIndex` that give totals.
#include <algorithm>
#include <ranges>
#include <span>

#include <fmt/ranges.h>

#include "app/audit/index/directory_index.hpp"
#include "app/audit/index/schema.hpp"
#include "app/audit/index/selection.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::string_view summed_columns =
    "sum(allowed), sum(denied), sum(evasions), sum(bytes_out), sum(bytes_in), "
    "sum(tokens_in), sum(tokens_out), sum(tokens_cached), sum(tokens_cache_write)";

// The row has one column before the sums.
TrafficTotals read_summed_columns(const Statement& row) {
  const Tokens tokens{row.count(6), row.count(7), row.count(8), row.count(9)};
  return {row.count(1), row.count(2), row.count(3), row.count(4), row.count(5), tokens};
}

std::int64_t floor_to_step(std::int64_t time, std::int64_t step) {
  return time - (((time % step) + step) % step);
}

// Covers the span with the longest steps that fit, and its edges with shorter ones.
void cover_with_steps(TimeSpan span, std::span<const std::int64_t> steps,
                      std::vector<std::string>& conditions) {
  if (span.since >= span.until) return;
  const auto step = steps.front();
  TimeSpan inner{floor_to_step(span.since + step - 1, step), floor_to_step(span.until, step)};
  if (steps.size() == 1) {
    inner = {floor_to_step(span.since, step), span.until};
  } else if (inner.since >= inner.until) {
    cover_with_steps(span, steps.subspan(1), conditions);
    return;
  } else {
    cover_with_steps({span.since, inner.since}, steps.subspan(1), conditions);
    cover_with_steps({inner.until, span.until}, steps.subspan(1), conditions);
  }
  conditions.push_back(
      fmt::format("step = {} AND time >= {} AND time < {}", step, inner.since, inner.until));
}

// Selects `key` and the sums for each of its values. No step is used that does not divide `width`.
std::string select_traffic_sums(const AuditFilter& filter, std::string_view key,
                                std::int64_t width = audit_schema::steps_ms.front()) {
  std::string scope;
  if (const auto sessions = select_sessions(filter); !sessions.empty()) {
    scope += fmt::format(" AND session IN ({})", sessions);
  }
  if (!filter.hosts.empty()) {
    scope += fmt::format(" AND host IN ({})", select_terms(AuditField::host, filter.hosts));
  }
  std::span<const std::int64_t> steps = audit_schema::steps_ms;
  while (width % steps.front() != 0) steps = steps.subspan(1);
  std::vector<std::string> pieces{"0"};
  cover_with_steps(TimeSpan::of(filter), steps, pieces);
  for (auto& piece : pieces) piece = fmt::format("SELECT * FROM traffic WHERE {}{}", piece, scope);
  return fmt::format("SELECT {} AS key, {} FROM ({}) GROUP BY key", key, summed_columns,
                     join(pieces, " UNION ALL "));
}

void read_session_opening(const std::string& line, LoggedSession& session) {
  static const std::set<std::string_view> common{"stream",     "time",  "event", "session",
                                                 "session_id", "state", "prev"};
  RecordView record;
  if (!record.parse(line)) return;
  session.labels = record.object("labels");
  for (const auto& [key, json] : record.members()) {
    if (common.contains(key) || !json.starts_with('"')) continue;
    session.details.emplace(key, RecordView::text_of_json(json));
  }
}

void add_logged_sessions(DirectoryIndex& part, const AuditFilter& filter, std::size_t limit,
                         std::vector<LoggedSession>& sessions) {
  const auto chosen = select_sessions(filter);
  const auto span = TimeSpan::of(filter);
  Statement rows(
      part.database(),
      fmt::format(
          "SELECT session, id, name, started, ended, stream, opening FROM sessions "
          "WHERE {} AND started < ?1 AND ifnull(ended, ?1) >= ?2 ORDER BY started DESC LIMIT ?3",
          chosen.empty() ? "1" : fmt::format("session IN ({})", chosen)));
  rows.with(span.until, span.since, limit == 0 ? std::size_t{INT64_MAX} : limit);
  std::map<std::int64_t, std::size_t> places;
  std::int64_t earliest = INT64_MAX;
  while (rows.step()) {
    places[rows.integer(0)] = sessions.size();
    earliest = std::min(earliest, rows.integer(3));
    LoggedSession& session = sessions.emplace_back();
    session.id = rows.text(1);
    session.name = rows.text(2);
    session.started = rows.time(3);
    if (!rows.is_null(4)) session.ended = rows.time(4);
    session.live = !session.ended && part.is_live(rows.text(5));
    read_session_opening(rows.text(6), session);
  }
  const auto hour = audit_schema::steps_ms.front();
  Statement sums(part.database(),
                 fmt::format("SELECT session, {} FROM traffic WHERE step = ? AND time > ? "
                             "AND +session IN ({}) GROUP BY session",
                             summed_columns, fmt::join(std::views::keys(places), ",")));
  sums.with(hour, earliest - hour);
  while (sums.step()) sessions[places[sums.integer(0)]].totals = read_summed_columns(sums);
}

}  // namespace

TrafficTotals& TrafficTotals::operator+=(const TrafficTotals& other) {
  allowed += other.allowed;
  denied += other.denied;
  evasions += other.evasions;
  bytes_out += other.bytes_out;
  bytes_in += other.bytes_in;
  tokens += other.tokens;
  return *this;
}

Result<std::vector<TimelineBucket>> AuditIndex::timeline(const AuditFilter& filter,
                                                         std::chrono::seconds width) {
  if (width.count() <= 0 || width > std::chrono::years(100)) {
    return fail("a timeline's buckets must be between a second and 100 years wide");
  }
  const auto width_ms = std::chrono::milliseconds(width).count();
  std::map<WallTime, TrafficTotals> sums;
  auto read = for_each_row(
      select_traffic_sums(filter, fmt::format("time - time % {}", width_ms), width_ms),
      [&sums](const Statement& row) { sums[row.time(0)] += read_summed_columns(row); });
  if (!read) return pass(read);
  std::vector<TimelineBucket> buckets;
  buckets.reserve(sums.size());
  for (const auto& [start, totals] : sums) buckets.push_back({start, totals});
  return buckets;
}

Result<std::vector<DestinationTotals>> AuditIndex::top_destinations(const AuditFilter& filter,
                                                                    std::size_t limit) {
  std::map<std::string, TrafficTotals> sums;
  auto read = for_each_row(
      fmt::format("SELECT sums.*, value FROM ({}) sums LEFT JOIN terms ON id = key",
                  select_traffic_sums(filter, "host")),
      [&sums](const Statement& row) { sums[row.text(10)] += read_summed_columns(row); });
  if (!read) return pass(read);
  std::vector<DestinationTotals> destinations;
  destinations.reserve(sums.size());
  for (const auto& [host, totals] : sums) destinations.push_back({host, totals});
  const auto weight = [](const DestinationTotals& of) {
    return std::pair(of.totals.bytes_out, of.totals.allowed + of.totals.denied);
  };
  std::ranges::sort(destinations, [&weight](const auto& left, const auto& right) {
    return weight(left) == weight(right) ? left.host < right.host : weight(left) > weight(right);
  });
  if (limit != 0 && destinations.size() > limit) destinations.resize(limit);
  return destinations;
}

Result<std::vector<LoggedSession>> AuditIndex::sessions(const AuditFilter& filter,
                                                        std::size_t limit) {
  std::vector<LoggedSession> sessions;
  for (const auto& part : parts_) {
    add_logged_sessions(*part, filter, limit, sessions);
    if (auto read = part->status(); !read) return pass(read);
  }
  std::ranges::sort(sessions, std::greater(), &LoggedSession::started);
  if (limit != 0 && sessions.size() > limit) sessions.resize(limit);
  return sessions;
}

}  // namespace postern

#include "app/console/log_routes.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t console_default_rows = 100;
constexpr std::size_t console_most_rows = 1000;
constexpr std::int64_t console_most_buckets = 1000;

std::size_t row_limit_of(const UrlQuery& query) {
  const auto limit = parse_integer<std::size_t>(query.one("limit"));
  return std::clamp<std::size_t>(limit.value_or(console_default_rows), 1, console_most_rows);
}

Result<std::optional<WallTime>> time_in_query(const UrlQuery& query, const std::string& key) {
  const auto text = query.one(key);
  if (text.empty()) return std::nullopt;
  if (const auto time = parse_audit_time(text)) return time;
  return fail("{} takes a time, such as 2026-03-01T10:00; not '{}'", key, printable(text));
}

Result<AuditFilter> filter_in_query(const UrlQuery& query) {
  auto since = time_in_query(query, "since");
  if (!since) return pass(since);
  auto until = time_in_query(query, "until");
  if (!until) return pass(until);
  return normalize({.sessions = query.all("session"),
                    .labels = query.all("label"),
                    .events = query.all("event"),
                    .hosts = query.all("host"),
                    .addresses = query.all("address"),
                    .decisions = query.all("decision"),
                    .reasons = query.all("reason"),
                    .credentials = query.all("credential"),
                    .path = query.one("path"),
                    .text = query.one("text"),
                    .since = *since,
                    .until = *until});
}

// Each line goes as a string, so the page can show it as the log has it. With it go the first and
// the last record of its flow: one has the host, and the other the outcome.
Result<json::array> rows_with_flows(AuditIndex& index, const std::vector<std::string>& lines) {
  json::array rows;
  RecordView record;
  for (const auto& line : lines) {
    json::object row;
    row["line"] = to_json(line);
    if (record.parse(line) && record.has("id")) {
      auto flow = index.flow(record.text("id"));
      if (!flow) return pass(flow);
      if (flow->size() > 1) {
        row["first"] = to_json(flow->front());
        row["last"] = to_json(flow->back());
      }
    }
    rows.emplace_back(std::move(row));
  }
  return rows;
}

}  // namespace

Result<OwnReply> log_extent_route(AuditIndex& index, const UrlQuery& /*query*/) {
  auto overview = index.overview();
  if (!overview) return pass(overview);
  return console_json(to_json(*overview));
}

Result<OwnReply> log_traffic_route(AuditIndex& index, const UrlQuery& query) {
  const auto filter = filter_in_query(query);
  if (!filter) return console_problem(400, filter.error().message);
  const std::chrono::seconds width(parse_integer<std::uint32_t>(query.one("width")).value_or(0));
  const auto since = filter->since;
  const auto until = filter->until;
  if (!since || !until || *until <= *since || *until - *since > width * console_most_buckets) {
    return console_problem(
        400, fmt::format("since, until and width must make 1 to {} buckets", console_most_buckets));
  }
  auto timeline = index.timeline(*filter, width);
  if (!timeline) return pass(timeline);
  auto top = index.top_destinations(*filter, row_limit_of(query));
  if (!top) return pass(top);
  TrafficTotals totals;
  json::array buckets;
  for (const TimelineBucket& bucket : *timeline) {
    totals += bucket.totals;
    auto row = to_json(bucket.totals).as_object();
    row["start"] = to_json(bucket.start);
    buckets.emplace_back(std::move(row));
  }
  json::array destinations;
  for (const DestinationTotals& destination : *top) {
    auto row = to_json(destination.totals).as_object();
    row["host"] = to_json(destination.host);
    destinations.emplace_back(std::move(row));
  }
  json::object document;
  document["totals"] = to_json(totals);
  document["timeline"] = std::move(buckets);
  document["destinations"] = std::move(destinations);
  return console_json(std::move(document));
}

Result<OwnReply> log_records_route(AuditIndex& index, const UrlQuery& query) {
  const auto filter = filter_in_query(query);
  if (!filter) return console_problem(400, filter.error().message);
  auto page = index.search(*filter, {.limit = row_limit_of(query), .after = query.one("after")});
  if (!page) return pass(page);
  auto rows = rows_with_flows(index, page->records);
  if (!rows) return pass(rows);
  json::object document;
  document["rows"] = std::move(*rows);
  document["next"] = to_json(page->next);
  return console_json(std::move(document));
}

Result<OwnReply> log_open_flows_route(AuditIndex& index, const UrlQuery& query) {
  auto lines = index.open_flows(row_limit_of(query));
  if (!lines) return pass(lines);
  auto rows = rows_with_flows(index, *lines);
  if (!rows) return pass(rows);
  return console_json(std::move(*rows));
}

Result<OwnReply> log_flow_route(AuditIndex& index, const UrlQuery& query) {
  auto lines = index.flow(query.one("id"));
  if (!lines) return pass(lines);
  return console_json(to_json(*lines));
}

Result<OwnReply> log_sessions_route(AuditIndex& index, const UrlQuery& query) {
  const auto filter = filter_in_query(query);
  if (!filter) return console_problem(400, filter.error().message);
  auto sessions = index.sessions(*filter, row_limit_of(query));
  if (!sessions) return pass(sessions);
  json::array rows;
  for (const LoggedSession& session : *sessions) {
    auto row = to_json(session.totals).as_object();
    row["id"] = to_json(session.id);
    row["name"] = to_json(session.name);
    row["started"] = to_json(session.started);
    row["ended"] = to_json(session.ended);
    row["live"] = session.live;
    row["labels"] = to_json(session.labels);
    row["details"] = to_json(session.details);
    rows.emplace_back(std::move(row));
  }
  return console_json(std::move(rows));
}

}  // namespace postern

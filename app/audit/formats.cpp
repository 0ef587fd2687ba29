#include "app/audit/formats.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/names/address.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// New columns go at the end.
constexpr auto csv_columns = std::to_array<std::string_view>({"time",
                                                              "event",
                                                              "session",
                                                              "session_id",
                                                              "id",
                                                              "decision",
                                                              "reason",
                                                              "rule",
                                                              "host",
                                                              "port",
                                                              "method",
                                                              "path",
                                                              "other_name",
                                                              "credential",
                                                              "lease",
                                                              "address",
                                                              "status",
                                                              "bytes_out",
                                                              "bytes_in",
                                                              "duration_ms",
                                                              "detail",
                                                              "state",
                                                              "question",
                                                              "action",
                                                              "outcome",
                                                              "by",
                                                              "stream",
                                                              "seq",
                                                              "via",
                                                              "within",
                                                              "model",
                                                              "tokens_in",
                                                              "tokens_out",
                                                              "tokens_cached",
                                                              "tokens_cache_write",
                                                              "tokens_estimated"});

// A spreadsheet runs a cell that starts like a formula, and some also start a cell at a semicolon.
std::string csv_cell(std::string_view json) {
  const auto text =
      printable(json.starts_with('"') ? RecordView::text_of_json(json) : std::string(json),
                std::string_view::npos);
  std::string cell;
  bool at_start = true;
  for (const char c : text) {
    if (at_start && std::string_view("=+-@").contains(c)) cell += '\'';
    at_start = c == ';' || (at_start && (c == ' ' || c == '"'));
    cell += c;
    if (c == '"') cell += c;
  }
  return cell.find_first_of(",;\"") == std::string::npos ? cell : fmt::format("\"{}\"", cell);
}

struct OcsfType {
  int class_uid;
  int activity;
};

constexpr int ocsf_other = 99;

OcsfType ocsf_type(const RecordView& record) {
  constexpr int network = 4001;
  constexpr auto methods = std::to_array<std::string_view>(
      {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT", "TRACE", "PATCH"});
  const auto event = record.event();
  if (event == "request" && record.has("method")) {
    const auto* method = std::ranges::find(methods, record.text("method"));
    return {4002,
            method == methods.end() ? ocsf_other : static_cast<int>(method - methods.begin()) + 1};
  }
  if (record.is_decision()) return {network, record.text("decision") == "allow" ? 1 : 5};
  if (event == "close") return {network, record.has("reason") ? 4 : 2};
  if (event == "progress") return {network, 6};
  if (event == "dns") return {4003, 1};
  return {0, ocsf_other};
}

int ocsf_severity(const RecordView& record) {
  const auto concern = concern_of(record);
  if (concern == Concern::evasion) return 4;
  return concern == Concern::refusal ? 2 : 1;
}

json::object ocsf_metadata(const RecordView& record, const SessionContext& session) {
  json::object metadata{
      {"version", "1.8.0"},
      {"product", json::object{{"name", "Postern"}, {"version", POSTERN_VERSION}}},
      {"uid", fmt::format("{}.{}", record.text("stream"), record.number("seq"))},
      {"event_code", std::string(record.event())},
      {"original_time", record.text("time")}};
  if (record.has("id")) metadata["correlation_uid"] = record.text("id");
  if (record.is_decision()) metadata["profiles"] = json::array{"security_control"};
  json::array labels;
  for (const auto& [key, value] : session.labels)
    labels.emplace_back(fmt::format("{}={}", key, value));
  if (!labels.empty()) metadata["labels"] = std::move(labels);
  return metadata;
}

void add_ocsf_endpoints(const RecordView& record, const RecordView& named,
                        const SessionContext& session, json::object& event) {
  json::object source{{"name", record.text("session")}, {"uid", record.text("session_id")}};
  if (!session.node.empty()) source["hostname"] = session.node;
  event["src_endpoint"] = std::move(source);
  if (record.event() == "dns") {
    event["query"] = json::object{{"hostname", record.text("host")}};
    return;
  }
  json::object destination;
  if (const auto host = named.text("host"); !host.empty()) {
    destination[IpAddress::parse(host) ? "ip" : "hostname"] = host;
    destination["port"] = named.number("port");
  }
  if (record.has("address")) destination["ip"] = record.text("address");
  if (!destination.empty()) event["dst_endpoint"] = std::move(destination);
  event["connection_info"] = json::object{{"direction_id", 2}, {"uid", record.text("id")}};
}

void add_ocsf_outcome(const RecordView& record, json::object& event) {
  if (record.has("reason")) event["status_code"] = record.text("reason");
  if (record.has("detail")) event["status_detail"] = record.text("detail");
  if (record.is_decision()) {
    const int verdict = record.text("decision") == "allow" ? 1 : 2;
    event["status_id"] = verdict;
    event["action_id"] = verdict;
    event["disposition_id"] = record.text("reason") == "approved" ? 8 : verdict;
    if (record.has("rule")) event["firewall_rule"] = json::object{{"name", record.text("rule")}};
  }
  if (record.event() == "close") event["status_id"] = record.has("reason") ? 2 : 1;
  if (record.has("bytes_out")) {
    event["traffic"] = json::object{{"bytes_out", record.number("bytes_out")},
                                    {"bytes_in", record.number("bytes_in")}};
    event["duration"] = record.number("duration_ms");
  }
  if (record.event() == "request" && record.has("method")) {
    json::object url{{"hostname", record.text("host")},
                     {"port", record.number("port")},
                     {"path", record.text("path")}};
    json::object request;
    request["url"] = std::move(url);
    // OCSF has a closed list of methods. Any other is in `activity_name`.
    if (ocsf_type(record).activity != ocsf_other) request["http_method"] = record.text("method");
    event["http_request"] = std::move(request);
  }
}

}  // namespace

bool is_evasion(const RecordView& record) {
  const auto reason = reason_from_code(record.text("reason"));
  return reason && kind_of(*reason) == ReasonKind::evasion;
}

Tokens tokens_of(const RecordView& record) {
  // No real reply has this many, and sums must not overflow on a forged one.
  const auto count = [&record](std::string_view key) {
    return std::min(record.number(key), std::uint64_t{1} << 40U);
  };
  return {count("tokens_in"), count("tokens_out"), count("tokens_cached"),
          count("tokens_cache_write")};
}

Concern concern_of(const RecordView& record) {
  if (is_evasion(record)) return Concern::evasion;
  const auto reason = reason_from_code(record.text("reason"));
  const bool went_wrong = (reason && kind_of(*reason) != ReasonKind::allowed) ||
                          record.text("outcome") == "failed" || record.event() == "quota" ||
                          record.event() == "gap" || record.event() == "no_session";
  return went_wrong ? Concern::refusal : Concern::none;
}

std::string csv_header() {
  return join({csv_columns.begin(), csv_columns.end()}, ",") + "\r\n";
}

std::string csv_row(const RecordView& record) {
  std::string row;
  for (const auto column : csv_columns) {
    row += csv_cell(record.json(column));
    row += column == csv_columns.back() ? "\r\n" : ",";
  }
  return row;
}

json::object ocsf_event(const RecordView& record, const RecordView* decision,
                        const SessionContext& session) {
  const auto [class_uid, activity] = ocsf_type(record);
  json::object event{{"class_uid", class_uid},
                     {"category_uid", class_uid / 1000},
                     {"activity_id", activity},
                     {"type_uid", (class_uid * 100) + activity},
                     {"severity_id", ocsf_severity(record)},
                     {"time", record.time().time_since_epoch().count()},
                     {"metadata", ocsf_metadata(record, session)}};
  if (activity == ocsf_other) {
    event["activity_name"] = class_uid == 0 ? std::string(record.event()) : record.text("method");
  }
  if (class_uid != 0) add_ocsf_endpoints(record, decision ? *decision : record, session, event);
  add_ocsf_outcome(record, event);
  event["unmapped"] = parse_json(record.line()).value_or(json::object());
  return event;
}

}  // namespace postern

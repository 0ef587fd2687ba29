#include "app/audit/otlp.hpp"

#include "app/audit/formats.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

json::object otlp_text(std::string_view text) {
  return {{"stringValue", json::string_view(text)}};
}

json::object otlp_attribute(std::string_view key, json::object value) {
  return {{"key", json::string_view(key)}, {"value", std::move(value)}};
}

json::object otlp_value(std::string_view json) {
  if (json.starts_with('"')) return otlp_text(RecordView::text_of_json(json));
  if (json == "true" || json == "false") return {{"boolValue", json == "true"}};
  if (parse_integer<std::int64_t>(json)) return {{"intValue", json::string_view(json)}};
  return otlp_text(json);
}

std::string otlp_time(WallTime time) {
  return fmt::format("{}000000", time.time_since_epoch().count());
}

}  // namespace

void OtlpBatch::add(const RecordView& record, const std::map<std::string, std::string>& labels) {
  json::array attributes;
  last_uid_ = fmt::format("{}.{}", record.text("stream"), record.number("seq"));
  attributes.push_back(otlp_attribute("log.record.uid", otlp_text(last_uid_)));
  for (const auto& [key, json] : record.members()) {
    if (key == "v" || key == "time" || key == "prev" || key == "labels") continue;
    attributes.push_back(otlp_attribute(fmt::format("postern.{}", key), otlp_value(json)));
  }
  for (const auto& [key, value] : labels) {
    attributes.push_back(otlp_attribute("postern.label." + key, otlp_text(value)));
    // These are OpenTelemetry's own names, by which a backend joins a record with its pod.
    if (key.starts_with("k8s.")) attributes.push_back(otlp_attribute(key, otlp_text(value)));
  }
  if (record.event() == "no_session" && record.has("pod")) {
    attributes.push_back(otlp_attribute("k8s.namespace.name", otlp_text(record.text("namespace"))));
    attributes.push_back(otlp_attribute("k8s.pod.name", otlp_text(record.text("pod"))));
  }
  std::pair severity(9, "INFO");
  if (concern_of(record) == Concern::refusal) severity = {13, "WARN"};
  if (concern_of(record) == Concern::evasion) severity = {17, "ERROR"};
  const json::object log_record{{"timeUnixNano", otlp_time(record.time())},
                                {"observedTimeUnixNano", otlp_time(wall_now())},
                                {"severityNumber", severity.first},
                                {"severityText", severity.second},
                                {"eventName", fmt::format("postern.{}", record.event())},
                                {"body", otlp_text(record.line())},
                                {"attributes", std::move(attributes)}};
  if (records_++ > 0) log_records_ += ',';
  log_records_ += write_json(log_record);
}

std::string OtlpBatch::request(std::string_view node) const {
  json::array resource;
  resource.push_back(otlp_attribute("service.name", otlp_text("postern")));
  resource.push_back(otlp_attribute("service.version", otlp_text(POSTERN_VERSION)));
  resource.push_back(otlp_attribute("host.name", otlp_text(node)));
  return fmt::format(R"({{"resourceLogs":[{{"resource":{{"attributes":{}}},"scopeLogs":[{{"scope":)"
                     R"({{"name":"postern.audit"}},"logRecords":[{}]}}]}}]}})",
                     write_json(resource), log_records_);
}

}  // namespace postern

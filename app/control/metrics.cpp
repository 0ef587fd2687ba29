#include "app/control/metrics.hpp"

#include <algorithm>
#include <array>

namespace postern {
namespace {

struct CountedEvent {
  std::string_view event;
  std::string_view metric;
  std::string_view label;  // a field of the event, or empty
  std::string_view help;
};

constexpr auto counted_events = std::to_array<CountedEvent>({
    {"session_started", "sessions_started_total", "", "Sessions opened or resumed."},
    {"session_ended", "sessions_ended_total", "cause", "Sessions ended."},
    {"policy_updated", "policy_updates_total", "", "Policies given to open sessions."},
    {"evasion", "evasion_alerts_total", "action", "Reactions to fronting and credential abuse."},
    {"hook_failed", "hook_failures_total", "hook", "Calls of a hook that failed."},
    {"config_reloaded", "config_reloads_total", "result", "Attempts to reload the config."},
});

class MetricsText {
 public:
  MetricsText& family(std::string_view name, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP postern_{0} {1}\n# TYPE postern_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    return *this;
  }
  MetricsText& sample(std::uint64_t value, std::string_view labels = {}) {
    text_ += labels.empty() ? fmt::format("postern_{} {}\n", name_, value)
                            : fmt::format("postern_{}{{{}}} {}\n", name_, labels, value);
    return *this;
  }
  std::string take() { return std::move(text_); }

 private:
  std::string_view name_;
  std::string text_;
};

void add_traffic_metrics(MetricsText& text, const SessionUsage& usage) {
  text.family("decisions_total", "Requests and tunnels judged.");
  for (const auto& [code, count] : usage.decisions) {
    const auto reason = reason_from_code(code);
    if (!reason) continue;
    text.sample(count,
                fmt::format(R"(decision="{}",reason="{}")",
                            kind_of(*reason) == ReasonKind::allowed ? "allow" : "deny", code));
  }
  text.family("sent_bytes_total", "Bytes from sandboxes to origins.").sample(usage.bytes_out);
  text.family("received_bytes_total", "Bytes from origins to sandboxes.").sample(usage.bytes_in);
  text.family("tokens_total", "Tokens that models have read and written for sandboxes.")
      .sample(usage.recent_tokens.in, R"(kind="in")")
      .sample(usage.recent_tokens.out, R"(kind="out")")
      .sample(usage.recent_tokens.cached, R"(kind="cached")")
      .sample(usage.recent_tokens.cache_write, R"(kind="cache_write")");
  text.family("connections", "Open connections from sandboxes.").sample(usage.connections);
  text.family("flows", "Requests and tunnels in progress.").sample(usage.flows);
}

void add_node_metrics(MetricsText& text, const NodeStatus& node) {
  const auto by_cause = [&text](const std::map<std::string, std::uint64_t>& counts) {
    for (const auto& [cause, count] : counts)
      text.sample(count, fmt::format(R"(cause="{}")", cause));
  };
  text.family("kubernetes_watching", "Whether the node's pods are being watched.")
      .sample(node.watching ? 1 : 0);
  text.family("kubernetes_lists_total", "Times that the node's pods were listed.")
      .sample(node.lists);
  text.family("kubernetes_unwatched_policies", "ConfigMaps that the API server does not give.")
      .sample(node.unwatched_policies);
  text.family("kubernetes_hindered_pods", "Pods with a policy label that get nothing.");
  by_cause(node.hindered_pods);
  text.family("kubernetes_turned_away_total", "Connections that were given to no session.");
  by_cause(node.turned_away);
}

}  // namespace

PrometheusMetrics::PrometheusMetrics(SessionTable& sessions, ProxyWorkers& proxy,
                                     const QuestionBoard& questions)
    : sessions_(sessions),
      proxy_(proxy),
      questions_(questions),
      subscription_(sessions.events(), [this](std::string_view event, const json::object& data) {
        count(event, data);
      }) {}

void PrometheusMetrics::count(std::string_view event, const json::object& data) {
  const auto* counted = std::ranges::find(counted_events, event, &CountedEvent::event);
  if (counted == counted_events.end()) return;
  const json::value* value = data.if_contains(counted->label);
  ++counts_[counted->event]
           [value != nullptr ? fmt::format("{}={}", counted->label, write_json(*value)) : ""];
}

Task<Result<std::string>> PrometheusMetrics::render(const NodeStatus* node) {
  const ReportUsage of_every_session;
  auto parts = co_await proxy_.call_all(of_every_session);
  if (!parts) co_return pass(parts);
  SessionUsage usage;
  for (const SessionUsage& part : *parts) usage.add(part);
  std::uint64_t frozen = 0;
  for (const auto& [id, session] : sessions_.open()) frozen += session.frozen ? 1 : 0;

  MetricsText text;
  text.family("build_info", "The release.").sample(1, "version=\"" POSTERN_VERSION "\"");
  text.family("sessions", "Sessions that have not ended.")
      .sample(sessions_.open().size() - frozen, R"(state="active")")
      .sample(frozen, R"(state="frozen")")
      .sample(sessions_.failed().size(), R"(state="failed")");
  text.family("questions", "Open questions.").sample(questions_.open().size());
  add_traffic_metrics(text, usage);
  if (node != nullptr) add_node_metrics(text, *node);
  for (const CountedEvent& counted : counted_events) {
    text.family(counted.metric, counted.help);
    auto& samples = counts_[counted.event];
    if (counted.label.empty()) samples.try_emplace("");
    for (const auto& [labels, count] : samples) text.sample(count, labels);
  }
  co_return text.take();
}

}  // namespace postern

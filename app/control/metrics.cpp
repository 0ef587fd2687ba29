#include "app/control/metrics.hpp"

#include <algorithm>
#include <array>

#include "app/kubernetes/hindrance.hpp"

namespace postern {
namespace {

using LabelValues = std::vector<std::string>;

template <class Enum>
LabelValues enumerator_names() {
  return []<template <class...> class List, class... Each>(List<Each...>) {
    return LabelValues{Each::name...};
  }(boost::describe::describe_enumerators<Enum>());
}

struct CountedEvent {
  std::string_view event;
  std::string_view metric;
  std::string_view help;
  std::string_view label;  // a field of the event, or empty
  LabelValues (*values)() = [] { return LabelValues{""}; };
};

constexpr auto counted_events = std::to_array<CountedEvent>({
    {"session_started", "sessions_started_total", "Sessions opened or resumed."},
    {"session_ended", "sessions_ended_total", "Sessions ended.", "cause",
     enumerator_names<EndCause>},
    {"policy_updated", "policy_updates_total", "Policies given to open sessions."},
    {"evasion", "evasion_alerts_total", "Reactions to fronting and credential abuse.", "action",
     enumerator_names<OnEvasion>},
    {"hook_failed", "hook_failures_total", "Calls of a hook that failed.", "hook",
     [] { return LabelValues{"approver", "evasion"}; }},
    {"config_reloaded", "config_reloads_total", "Attempts to reload the config.", "result",
     [] { return LabelValues{"ok", "failed"}; }},
});

void add_outcome_metrics(MetricsText& text, const WorkerFigures& figures) {
  text.family("decisions_total", "Requests and tunnels judged.");
  for (std::size_t at = 0; at < reason_count; ++at) {
    const auto reason = static_cast<Reason>(at);
    text.sample(
        figures.decisions.at(at),
        fmt::format(R"(decision="{}",reason="{}")",
                    kind_of(reason) == ReasonKind::allowed ? "allow" : "deny", code_of(reason)));
  }
  text.family("failures_total", "Flows that were allowed, and then failed.");
  std::map<Reason, std::uint64_t> interruptions;
  for (std::size_t kind = 0; kind < flow_kind_count; ++kind) {
    const std::string_view protocol =
        kind < protocol_names.size() ? name_of(static_cast<Protocol>(kind)) : "dns";
    for (std::size_t at = 0; at < reason_count; ++at) {
      const auto reason = static_cast<Reason>(at);
      const auto count = figures.failures.at(WorkerFigures::place_of_failure(kind, reason));
      if (kind_of(reason) == ReasonKind::failure) {
        text.sample(count, fmt::format(R"(protocol="{}",reason="{}")", protocol, code_of(reason)));
      } else if (kind_of(reason) != ReasonKind::allowed) {
        interruptions[reason] += count;
      }
    }
  }
  text.family("interruptions_total", "Flows that were allowed, and then stopped by the policy.");
  for (const auto& [reason, count] : interruptions) {
    text.sample(count, MetricsText::label("reason", code_of(reason)));
  }
  text.family("origin_replies_total", "Final replies of HTTP origins, in flows that have closed.");
  for (std::size_t at = 0; at < status_class_count; ++at) {
    text.sample(figures.replies.at(at), fmt::format(R"(status="{}xx")", at + 1));
  }
}

void add_traffic_metrics(MetricsText& text, const WorkerFigures& figures) {
  text.family("sent_bytes_total", "Bytes from sandboxes to origins.").sample(figures.bytes_out);
  text.family("received_bytes_total", "Bytes from origins to sandboxes.").sample(figures.bytes_in);
  text.family("tokens_total", "Tokens that models have read and written for sandboxes.")
      .sample(figures.tokens.in, R"(kind="in")")
      .sample(figures.tokens.out, R"(kind="out")")
      .sample(figures.tokens.cached, R"(kind="cached")")
      .sample(figures.tokens.cache_write, R"(kind="cache_write")");
  text.family("connections", "Open connections from sandboxes.").sample(figures.connections);
  text.family("flows", "Requests and tunnels in progress.").sample(figures.flows);
}

void add_holdings_metrics(MetricsText& text, const WorkerFigures& figures) {
  const auto used = [](const ResourceUse& use) { return use.held + use.overhead; };
  text.family("memory_bytes", "Memory that all sessions are charged for.")
      .sample(used(figures.memory));
  text.family("memory_limit_bytes", "The most that they may hold.").sample(figures.memory.bound);
  text.family("descriptors", "Descriptors that the proxy has open or set aside.")
      .sample(used(figures.descriptors));
  text.family("descriptors_limit", "The most that it may have.").sample(figures.descriptors.bound);
  text.family("lookups", "Names that wait for the resolver.").sample(used(figures.lookups));
  text.family("lookups_limit", "The most that may wait.").sample(figures.lookups.bound);
}

void add_latency_metrics(MetricsText& text, const Latencies& latencies) {
  text.histogram_family("decision_seconds", "Time to judge an allowed flow and log it.")
      .histogram(latencies.decision);
  text.histogram_family("lease_seconds", "Waits for a credential's value that was not at hand.")
      .histogram(latencies.lease);
  text.histogram_family("dial_seconds", "Steps of new connections to origins.")
      .histogram(latencies.lookup, R"(step="dns")")
      .histogram(latencies.connect, R"(step="connect")")
      .histogram(latencies.handshake, R"(step="tls")");
  text.histogram_family("origin_reply_seconds", "Time from a request's head to its reply's.")
      .histogram(latencies.reply);
}

void add_audit_metrics(MetricsText& text, const WorkerFigures& figures, bool is_writable) {
  text.family("audit_writable", "Whether the audit log can be written.").flag(is_writable);
  text.family("audit_outages_total", "Times that a worker's audit log stopped being writable.")
      .sample(figures.audit_outages);
  text.family("audit_lost_records_total", "Records that the audit log has only as a gap.")
      .sample(figures.audit_lost_records);
  text.family("audit_disk_size_bytes", "The audit log's file system.")
      .sample(figures.audit_disk_bytes);
  text.family("audit_disk_free_bytes", "The room that is left on it.")
      .sample(figures.audit_disk_free_bytes);
}

void add_shipping_metrics(MetricsText& text, const ShippingStatus& status) {
  const auto now = wall_now();
  const auto lag = std::chrono::floor<std::chrono::seconds>(
      now - std::min(status.behind_since.value_or(now), now));
  text.family("audit_shipping_lag_seconds", "Age of the oldest record that is yet to be shipped.")
      .sample(static_cast<std::uint64_t>(lag.count()));
  text.family("audit_shipped_records_total", "Records that the collector has taken.")
      .sample(status.shipped);
  text.family("audit_rejected_records_total", "Records that the collector will not take.")
      .sample(status.rejected);
  text.family("audit_shipping_failures_total", "Tries to ship that failed.")
      .sample(status.failures);
}

void add_node_metrics(MetricsText& text, const NodeStatus& node) {
  const auto by_cause = [&text](std::map<std::string, std::uint64_t> counts) {
    for (const auto& cause : enumerator_names<PodCause>())
      text.sample(counts[cause], MetricsText::label("cause", cause));
  };
  text.family("kubernetes_watching", "Whether the node's pods are being watched.")
      .flag(node.watching);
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

PrometheusMetrics::PrometheusMetrics(Sessions& sessions, const QuestionBoard& questions,
                                     const Watchdog& watchdog)
    : sessions_(sessions),
      questions_(questions),
      watchdog_(watchdog),
      subscription_(
          sessions.table.events(),
          [this](std::string_view event, const json::object& data) { count(event, data); }) {
  for (const CountedEvent& counted : counted_events) {
    for (const auto& value : counted.values()) counts_[counted.event][value] = 0;
  }
}

void PrometheusMetrics::count(std::string_view event, const json::object& data) {
  const auto* counted = std::ranges::find(counted_events, event, &CountedEvent::event);
  if (counted == counted_events.end()) return;
  const json::value* given = data.if_contains(counted->label);
  const auto value = given != nullptr ? from_json<std::string>(*given).value_or("") : "";
  ++counts_[counted->event][value];
  if (event == "config_reloaded") last_reload_failed_ = value != "ok";
}

void PrometheusMetrics::add_process_metrics(MetricsText& text, bool is_ready) const {
  const Config& config = sessions_.provisions.config;
  const auto started = std::chrono::floor<std::chrono::seconds>(started_).time_since_epoch();
  text.family("build_info", "The release.").sample(1, "version=\"" POSTERN_VERSION "\"");
  text.family("start_time_seconds", "When this process began, since 1970.")
      .sample(static_cast<std::uint64_t>(started.count()));
  text.family("ready", "Whether /ready says yes.").flag(is_ready);
  text.family("workers", "The proxy's threads.").sample(watchdog_.workers());
  text.family("stuck", "Parts that have not answered for five seconds.")
      .sample(watchdog_.stuck_workers(), R"(part="worker")")
      .sample(watchdog_.broker_is_stuck() ? 1 : 0, R"(part="broker")");
  text.histogram_family("worker_delay_seconds", "Time until a worker attends to something new.")
      .histogram(watchdog_.worker_delay());
  text.family("config_info", "The config that was last taken.")
      .sample(1, MetricsText::label("digest", config.digest.to_string()));
  text.family("config_keys_needing_restart", "Keys of that config which are not in effect.")
      .sample(config.needs_restart.size());
  text.family("config_last_reload_failed", "Whether the latest reload changed nothing.")
      .flag(last_reload_failed_);
}

void PrometheusMetrics::add_session_metrics(MetricsText& text) const {
  const SessionTable& table = sessions_.table;
  std::uint64_t frozen = 0;
  for (const auto& [id, session] : table.open()) frozen += session.frozen ? 1 : 0;
  text.family("sessions", "Sessions that have not ended.")
      .sample(table.open().size() - frozen, R"(state="active")")
      .sample(frozen, R"(state="frozen")")
      .sample(table.failed().size(), R"(state="failed")");
  text.family("session_restore_failures_total", "Tries to bring a stored session back that failed.")
      .sample(sessions_.resuming.failures());
  text.family("questions", "Open questions.").sample(questions_.open().size());
  for (const CountedEvent& counted : counted_events) {
    text.family(counted.metric, counted.help);
    for (const auto& [value, count] : counts_.at(counted.event)) {
      text.sample(count, counted.label.empty() ? "" : MetricsText::label(counted.label, value));
    }
  }
}

std::string PrometheusMetrics::render(bool is_ready, const NodeStatus* node,
                                      const ShippingStatus* shipping) const {
  const WorkerFigures figures = watchdog_.figures();
  MetricsText text;
  add_process_metrics(text, is_ready);
  add_session_metrics(text);
  add_outcome_metrics(text, figures);
  add_traffic_metrics(text, figures);
  add_holdings_metrics(text, figures);
  add_latency_metrics(text, figures.latencies);
  add_audit_metrics(text, figures, watchdog_.audit_is_writable());
  add_shipping_metrics(text, shipping != nullptr ? *shipping : ShippingStatus());
  if (node != nullptr) add_node_metrics(text, *node);
  return text.take();
}

}  // namespace postern

// The routes that say how the process is, and the one that reloads it.
#include "app/control/replies.hpp"

namespace postern {
namespace {

constexpr std::string_view metrics_type = "text/plain; version=0.0.4";

OwnReply probe_reply(const std::vector<api::Problem>& problems, int status_if_any) {
  if (problems.empty()) return {"ok\n", "text/plain"};
  std::string text;
  for (const auto& [code, message] : problems) append_all(text, {code, ": ", message, "\n"});
  return {std::move(text), "text/plain", status_if_any};
}

}  // namespace

std::vector<api::Problem> ControlApi::problems() const {
  std::vector<api::Problem> found;
  const auto note = [&found](bool holds, const char* code, const char* message) {
    if (holds) found.push_back({code, message});
  };
  note(!watchdog_.audit_is_writable(), "audit_unavailable",
       "the audit log can't be written, so no traffic passes");
  note(watchdog_.stuck_workers() > 0, "worker_stuck", "a thread of the proxy does not answer");
  note(watchdog_.broker_is_stuck(), "broker_stuck", "the broker does not answer");
  note(node_ != nullptr && !node_->ready, "pods_not_listed",
       "the node's pods have not been listed");
  return found;
}

Task<OwnReply> ControlApi::handle_public(const ApiRequest& request) {
  const auto path = request.head.path();
  const bool is_known = path == "/metrics" || path == "/health" || path == "/ready";
  if (request.head.method != "GET" || !is_known) {
    co_return problem(404, "no_such_route", "this port serves GET /metrics, /health and /ready");
  }
  const Call call{request};
  if (path == "/metrics") co_return co_await show_metrics(call);
  if (sessions_.table.is_closing()) co_return OwnReply{"draining\n", "text/plain", 503};
  // A restart would not empty a disk, and would cut the flows of the workers that are well.
  if (path == "/health") co_return probe_reply(problems(), 200);
  co_await watchdog_.refresh_health();
  co_return probe_reply(problems(), 503);
}

// Commands find the daemon by this, so it waits for no other process.
Task<OwnReply> ControlApi::health(Call /*call*/) {
  const Config& config = sessions_.provisions.config;
  auto found = problems();
  const char* status = found.empty() ? "ok" : "failing";
  if (sessions_.table.is_closing()) status = "draining";
  co_return ok(api::Health{status, POSTERN_VERSION, mode_, ::getpid(), config.digest.to_string(),
                           config.needs_restart, std::move(found)});
}

Task<OwnReply> ControlApi::show_metrics(Call /*call*/) {
  co_await watchdog_.refresh_figures();
  const bool is_ready = !sessions_.table.is_closing() && problems().empty();
  co_return OwnReply{metrics_.render(is_ready, node_, shipping_), metrics_type};
}

Task<OwnReply> ControlApi::reload_config(Call /*call*/) {
  if (!reload_) {
    co_return problem(409, "not_reloaded",
                      "this is no daemon; a run is reloaded by POST /v1/sessions/{session}/reload");
  }
  if (sessions_.table.is_closing()) {
    co_return problem(409, "not_reloaded", "the daemon is stopping");
  }
  auto pending = reload_();
  const ReloadOutcome outcome = co_await pending;
  if (outcome) co_return ok(*outcome);
  const bool is_invalid = outcome.error().error == "invalid_config";
  co_return json_reply(to_json(outcome.error()), is_invalid ? 422 : 409);
}

}  // namespace postern

// The routes that watch over the process and its sessions.
#include <algorithm>

#include "app/api/documents.hpp"
#include "app/control/replies.hpp"
#include "app/control/session_template.hpp"

namespace postern {
namespace {

constexpr std::string_view metrics_text = "text/plain; version=0.0.4";

}  // namespace

Task<OwnReply> ControlApi::handle_public(const ApiRequest& request) {
  const auto path = request.head.path();
  const bool is_known = path == "/metrics" || path == "/health" || path == "/ready";
  if (request.head.method != "GET" || !is_known) {
    co_return problem(404, "no_such_route", "this port serves GET /metrics, /health and /ready");
  }
  const Call call{request};
  if (path == "/metrics") co_return co_await show_metrics(call);
  if (path == "/ready" && node_ != nullptr && !node_->ready) {
    co_return OwnReply{"the node's pods have not been listed\n", metrics_text, 503};
  }
  const bool draining = sessions_.table.is_closing();
  co_return OwnReply{draining ? "draining\n" : "ok\n", metrics_text, draining ? 503 : 200};
}

Task<OwnReply> ControlApi::health(Call /*call*/) {
  const Config& config = sessions_.provisions.config;
  co_return ok(api::Health{sessions_.table.is_closing() ? "draining" : "ok", POSTERN_VERSION, mode_,
                           ::getpid(), config.digest.to_string(), config.needs_restart,
                           std::vector<api::Problem>()});
}

Task<OwnReply> ControlApi::reload_config(Call /*call*/) {
  if (!reload_) {
    co_return problem(409, "not_reloaded",
                      "this is no daemon; a run is reloaded by POST /v1/sessions/{session}/reload");
  }
  if (sessions_.table.is_closing())
    co_return problem(409, "not_reloaded", "the daemon is stopping");
  auto pending = reload_();
  const ReloadOutcome outcome = co_await pending;
  if (outcome) co_return ok(*outcome);
  const bool is_invalid = outcome.error().error == "invalid_config";
  co_return json_reply(to_json(outcome.error()), is_invalid ? 422 : 409);
}

Task<OwnReply> ControlApi::show_metrics(Call /*call*/) {
  auto text = co_await metrics_.render(node_);
  if (!text) co_return problem(500, "failed", text.error().message);
  co_return OwnReply{std::move(*text), metrics_text};
}

Task<OwnReply> ControlApi::show_ca(Call /*call*/) {
  api::Ca document{environments_.ca_pem()};
  if (rotation_ != nullptr) {
    if (const auto time = rotation_->switch_at()) document.switch_at = format_time(*time);
  }
  co_return ok(document);
}

Task<OwnReply> ControlApi::rotate_ca(Call call) {
  if (rotation_ == nullptr) {
    co_return problem(409, "not_rotated",
                      "only the daemon's own CA is rotated; for one that the config names, change "
                      "`ca` and restart");
  }
  const auto given = read_document<api::CaRotationRequest>(call.request.body);
  if (!given) co_return bad_request(given.error());
  const bool at_once = given->overlap == "0" || given->overlap == "0s";
  const auto overlap = at_once ? std::chrono::milliseconds(0) : parse_duration(given->overlap);
  if (!overlap) co_return problem(400, "bad_request", "overlap: " + overlap.error().message);
  const auto rotated = co_await rotation_->rotate(*overlap);
  if (!rotated) co_return problem(409, "not_rotated", rotated.error().message);
  co_return co_await show_ca(call);
}

Task<OwnReply> ControlApi::show_usage(Call call) {
  const ReportUsage message{call.session->id};
  const auto used = co_await sessions_.proxy.call_for(call.session->id, message);
  if (!used) co_return problem(500, "failed", used.error().message);
  const Tokens& tokens = used->tokens;
  co_return ok(api::Usage{used->uploaded, used->requests_in_last_minute, used->connections,
                          used->flows, used->decisions, tokens.total(), tokens.in, tokens.out,
                          tokens.cached, tokens.cache_write});
}

Task<OwnReply> ControlApi::show_export(Call call) {
  const auto document = co_await export_session(sessions_, call.session->id);
  if (!document) co_return problem(500, "failed", document.error().message);
  co_return ok(*document);
}

Task<OwnReply> ControlApi::freeze_or_thaw(Call call) {
  const bool frozen = call.request.head.path().ends_with("/freeze");
  std::vector<std::string> ids;
  api::SessionNames document;
  const auto choose = [&](const SupervisedSession& session) {
    ids.push_back(session.id);
    document.sessions.push_back(session.name);
  };
  if (call.session != nullptr) {
    choose(*call.session);
  } else {
    const auto given = read_document<api::LabelSelector>(call.request.body);
    if (!given) co_return bad_request(given.error());
    if (given->labels.empty()) co_return problem(400, "bad_request", "labels: name at least one");
    for (const auto& [id, session] : sessions_.table.open()) {
      if (std::ranges::includes(session.labels, given->labels)) choose(session);
    }
    for (const auto& [id, failed] : sessions_.table.failed()) {
      if (frozen && std::ranges::includes(failed->session.labels, given->labels))
        choose(failed->session);
    }
  }
  const auto done = co_await sessions_.freezer.set_frozen(std::move(ids), frozen,
                                                          fmt::format("uid {}", call.request.user));
  if (!done) co_return problem(500, "failed", done.error().message);
  std::ranges::sort(document.sessions);
  co_return ok(document);
}

}  // namespace postern

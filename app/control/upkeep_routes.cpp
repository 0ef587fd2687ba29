// The routes that watch over the process and its sessions.
#include <algorithm>

#include "app/api/documents.hpp"
#include "app/control/replies.hpp"
#include "app/control/session_template.hpp"

namespace postern {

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
  co_return ok(usage_document(*used));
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

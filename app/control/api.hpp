// The routes of the control API.
#pragma once

#include "app/api/documents.hpp"
#include "app/api/reload_documents.hpp"
#include "app/control/creations.hpp"
#include "app/control/metrics.hpp"
#include "app/questions/question_board.hpp"
#include "app/sessions/ca_rotation.hpp"
#include "app/sessions/session_environment.hpp"
#include "app/sessions/sessions.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/net/http/server.hpp"

namespace postern {

class RunControl;

struct ApiRequest {
  const RequestHead& head;
  std::string body;
  uid_t user;
  bool abandoned = false;  // its client has given up, as it does on a suspended process
};

OwnReply json_reply(const json::value& document, int status = 200);
OwnReply problem(int status, std::string code, std::string message);

class ControlApi {
 public:
  // `rotation` is null unless the CA is the daemon's own.
  ControlApi(Sessions& sessions, QuestionBoard& questions, SessionEnvironments& environments,
             CaRotation* rotation, ProcessMode mode);

  // These must outlive its requests.
  void report_on(const NodeStatus& node) { node_ = &node; }
  void report_on(const ShippingStatus& shipping) { shipping_ = &shipping; }
  // Null while no sandbox of a run stands.
  void control_run(RunControl* run) { run_ = run; }
  // Only a daemon has one.
  using Reload = std::function<Task<ReloadOutcome>()>;
  void reload_by(Reload reload) { reload_ = std::move(reload); }

  Task<OwnReply> handle(const ApiRequest& request);
  // For the metrics port.
  Task<OwnReply> handle_public(const ApiRequest& request);

 private:
  // A request that has found its route, and the session or question that its path names.
  struct Call {
    const ApiRequest& request;
    const SupervisedSession* session = nullptr;
    const Question* question = nullptr;
    std::string credential;
    UrlQuery query{""};              // has only what the route takes
    const Error* failure = nullptr;  // of a session that has not come back
  };
  struct Route;
  Task<OwnReply> follow(const Route& route, const ApiRequest& request, std::string name);
  // Finishes when the client leaves or falls too far behind.
  Task<> stream_events(ReplyStream& client, QuestionBoard::Role role);

  // Why it is not ready.
  std::vector<api::Problem> problems() const;
  Task<OwnReply> health(Call call);
  Task<OwnReply> reload_config(Call call);
  Task<OwnReply> show_ca(Call call);
  Task<OwnReply> rotate_ca(Call call);
  Task<OwnReply> show_metrics(Call call);
  Task<OwnReply> show_usage(Call call);
  Task<OwnReply> show_export(Call call);
  Task<OwnReply> freeze_or_thaw(Call call);
  Task<OwnReply> events(Call call);
  Task<OwnReply> list_sessions(Call call);
  Task<OwnReply> create_session(Call call);
  Task<OwnReply> open_session(api::NewSession given, std::optional<CreationMark> mark);
  OwnReply created_reply(const SupervisedSession& session, const Error* failure) const;
  Task<OwnReply> update_policy(Call call);
  Task<OwnReply> show_session(Call call);
  Task<OwnReply> amend_session(Call call);
  Task<OwnReply> end_session(Call call);
  Task<OwnReply> show_policy(Call call);
  Task<OwnReply> show_environment(Call call);
  Task<OwnReply> add_rule(Call call);
  Task<OwnReply> forget_rule(Call call);
  Task<OwnReply> list_tenants(Call call);
  Task<OwnReply> delete_tenant(Call call);
  Task<OwnReply> list_tenant_credentials(Call call);
  Task<OwnReply> put_tenant_credential(Call call);
  Task<OwnReply> remove_tenant_credential(Call call);
  Task<OwnReply> list_questions(Call call);
  Task<OwnReply> answer_question(Call call);
  Task<OwnReply> reload_approvals(Call call);
  Task<OwnReply> revoke_credential(Call call);
  std::optional<OwnReply> refuse_run_change(const Call& call) const;
  Task<OwnReply> exec_in_run(Call call);
  Task<OwnReply> mount_in_run(Call call);
  Task<OwnReply> change_published_port(Call call);
  Task<OwnReply> change_host_port(Call call);
  Task<OwnReply> reload_run(Call call);

  Sessions& sessions_;
  QuestionBoard& questions_;
  SessionEnvironments& environments_;
  CaRotation* rotation_;
  const NodeStatus* node_ = nullptr;
  const ShippingStatus* shipping_ = nullptr;
  RunControl* run_ = nullptr;
  Reload reload_;
  Creations creations_{sessions_.table};
  Watchdog watchdog_{sessions_.proxy, sessions_.broker};
  PrometheusMetrics metrics_{sessions_, questions_, watchdog_};
  std::string mode_;
};

}  // namespace postern

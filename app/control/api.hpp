// The routes of the control API.
#pragma once

#include "app/control/metrics.hpp"
#include "app/questions/question_board.hpp"
#include "app/sessions/ca_rotation.hpp"
#include "app/sessions/session_environment.hpp"
#include "app/sessions/sessions.hpp"
#include "proxy/io/stream.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

struct ApiRequest {
  RequestHead head;
  std::string body;
  uid_t user;
  bool abandoned = false;  // its client has given up, as it does on a suspended process
};

struct ApiReply {
  int status;
  json::value body;
  std::string allowed_methods;                   // with 405
  std::optional<QuestionBoard::Role> stream_as;  // the connection becomes an event stream instead
  std::optional<std::string> text;               // in place of the JSON body
};

ApiReply problem(int status, std::string code, std::string message);

class ControlApi {
 public:
  // `rotation` is null unless the CA is the daemon's own.
  ControlApi(Sessions& sessions, QuestionBoard& questions, SessionEnvironments& environments,
             CaRotation* rotation, ProcessMode mode);

  // It must outlive this.
  void report_on(const NodeStatus& node) { node_ = &node; }

  Task<ApiReply> handle(const ApiRequest& request);
  // For the metrics port.
  Task<ApiReply> handle_public(const ApiRequest& request);
  // Finishes when the client leaves or falls too far behind.
  Task<> stream_events(Socket& socket, QuestionBoard::Role role);

 private:
  // A request that has found its route, and the session or question that its path names.
  struct Call {
    const ApiRequest& request;
    const SupervisedSession* session = nullptr;
    const Question* question = nullptr;
    std::string credential;
    std::optional<std::string> parameter;  // the value of the one that the route takes
    const Error* failure = nullptr;        // of a session that has not come back
  };
  struct Route;
  Task<ApiReply> follow(const Route& route, const ApiRequest& request, std::string name);

  Task<ApiReply> health(Call call);
  Task<ApiReply> show_ca(Call call);
  Task<ApiReply> rotate_ca(Call call);
  Task<ApiReply> show_metrics(Call call);
  Task<ApiReply> show_usage(Call call);
  Task<ApiReply> show_export(Call call);
  Task<ApiReply> freeze_or_thaw(Call call);
  Task<ApiReply> events(Call call);
  Task<ApiReply> list_sessions(Call call);
  Task<ApiReply> create_session(Call call);
  Task<ApiReply> update_policy(Call call);
  Task<ApiReply> show_session(Call call);
  Task<ApiReply> end_session(Call call);
  Task<ApiReply> show_policy(Call call);
  Task<ApiReply> show_environment(Call call);
  Task<ApiReply> add_rule(Call call);
  Task<ApiReply> forget_rule(Call call);
  Task<ApiReply> list_tenant_credentials(Call call);
  Task<ApiReply> put_tenant_credential(Call call);
  Task<ApiReply> remove_tenant_credential(Call call);
  Task<ApiReply> list_questions(Call call);
  Task<ApiReply> answer_question(Call call);
  Task<ApiReply> reload_approvals(Call call);
  Task<ApiReply> revoke_credential(Call call);

  Sessions& sessions_;
  QuestionBoard& questions_;
  SessionEnvironments& environments_;
  CaRotation* rotation_;
  const NodeStatus* node_ = nullptr;
  PrometheusMetrics metrics_{sessions_.table, sessions_.proxy, questions_};
  std::string mode_;
};

}  // namespace postern

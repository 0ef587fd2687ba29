#include "app/control/api.hpp"

#include <array>

#include "app/api/documents.hpp"
#include "app/control/replies.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t max_unsent_event_bytes = 1024 * limits::kib;
constexpr std::chrono::seconds event_reading_time{10};

// Server-sent events for one client, which is subscribed for as long as this lives.
class EventStream final : public Approver {
 public:
  EventStream(ReplyStream& client, QuestionBoard& questions, SessionEvents& events,
              QuestionBoard::Role role)
      : client_(client),
        questions_(questions),
        subscription_(events, [this](std::string_view event, const json::object& data) {
          add(event, data);
        }) {
    questions.subscribe(*this, role);
    add("ready", json::object());
  }
  ~EventStream() override { questions_.unsubscribe(*this); }

  void question_opened(const Question& question) override {
    add("question", to_json(questions_.document(question)));
  }
  void question_closed(const std::string& id) override {
    add("question_closed", to_json(api::QuestionClosed{id}));
  }

  Task<> run() { return race(race(send_events(), client_.client_left()), overflowed()); }

 private:
  void add(std::string_view event, const json::value& data) {
    unsent_ += fmt::format("event: {}\ndata: {}\n\n", event, write_json(data));
    added_.notify();
  }

  Task<> send_events() {
    while (true) {
      while (unsent_.empty()) co_await added_;
      auto sending = client_.send(std::exchange(unsent_, {}));
      const auto drained = co_await within(event_reading_time, std::move(sending));
      if (!drained || !*drained) co_return;
    }
  }

  Task<> overflowed() {
    while (unsent_.size() <= max_unsent_event_bytes) co_await added_;
  }

  ReplyStream& client_;
  QuestionBoard& questions_;
  std::string unsent_;
  Signal added_;
  SessionEvents::Subscription subscription_;
};

}  // namespace

OwnReply json_reply(const json::value& document, int status) {
  return {write_json(document) + "\n", "application/json", status};
}

OwnReply problem(int status, std::string code, std::string message) {
  return json_reply(to_json(api::Problem{std::move(code), std::move(message)}), status);
}

struct ControlApi::Route {
  std::string_view method;
  std::string_view pattern;
  Task<OwnReply> (ControlApi::*handler)(Call);
  std::string_view parameters;  // as `read_query` takes them

  bool opens_at_once() const { return pattern.ends_with("/thaw") || pattern.ends_with("/answer"); }
  bool takes_failed_session() const {
    return (pattern.ends_with("{session}") && method != "PATCH") || pattern.ends_with("/freeze");
  }
  bool is_about_sessions() const {
    return pattern.starts_with("/v1/sessions") || pattern.starts_with("/v1/tenants") ||
           pattern.ends_with("/revoke") || pattern == "/v1/freeze" || pattern == "/v1/thaw";
  }
  bool is_about_policy() const {
    return pattern.ends_with("/policy") || pattern.ends_with("/rules") ||
           pattern.ends_with("/forget");
  }
};

ControlApi::ControlApi(Sessions& sessions, QuestionBoard& questions,
                       SessionEnvironments& environments, CaRotation* rotation, ProcessMode mode)
    : sessions_(sessions),
      questions_(questions),
      environments_(environments),
      rotation_(rotation),
      mode_(mode == ProcessMode::run ? "run" : "serve") {}

Task<OwnReply> ControlApi::handle(const ApiRequest& request) {
  static constexpr std::array routes{
      Route{"GET", "/v1/health", &ControlApi::health},
      Route{"POST", "/v1/reload", &ControlApi::reload_config},
      Route{"GET", "/v1/ca", &ControlApi::show_ca},
      Route{"POST", "/v1/ca/rotate", &ControlApi::rotate_ca},
      Route{"GET", "/v1/metrics", &ControlApi::show_metrics},
      Route{"GET", "/v1/events", &ControlApi::events, "approver"},
      Route{"GET", "/v1/sessions", &ControlApi::list_sessions, session_list_parameters},
      Route{"POST", "/v1/sessions", &ControlApi::create_session},
      Route{"GET", "/v1/sessions/{session}", &ControlApi::show_session},
      Route{"PATCH", "/v1/sessions/{session}", &ControlApi::amend_session},
      Route{"DELETE", "/v1/sessions/{session}", &ControlApi::end_session},
      Route{"GET", "/v1/sessions/{session}/env", &ControlApi::show_environment},
      Route{"GET", "/v1/sessions/{session}/policy", &ControlApi::show_policy},
      Route{"PUT", "/v1/sessions/{session}/policy", &ControlApi::update_policy},
      Route{"POST", "/v1/sessions/{session}/rules", &ControlApi::add_rule},
      Route{"POST", "/v1/sessions/{session}/forget", &ControlApi::forget_rule},
      Route{"GET", "/v1/sessions/{session}/usage", &ControlApi::show_usage},
      Route{"GET", "/v1/sessions/{session}/export", &ControlApi::show_export},
      Route{"POST", "/v1/sessions/{session}/freeze", &ControlApi::freeze_or_thaw},
      Route{"POST", "/v1/sessions/{session}/thaw", &ControlApi::freeze_or_thaw},
      Route{"POST", "/v1/sessions/{session}/exec", &ControlApi::exec_in_run},
      Route{"POST", "/v1/sessions/{session}/mounts", &ControlApi::mount_in_run},
      Route{"POST", "/v1/sessions/{session}/published", &ControlApi::change_published_port},
      Route{"POST", "/v1/sessions/{session}/host-ports", &ControlApi::change_host_port},
      Route{"POST", "/v1/sessions/{session}/reload", &ControlApi::reload_run},
      Route{"POST", "/v1/freeze", &ControlApi::freeze_or_thaw},
      Route{"POST", "/v1/thaw", &ControlApi::freeze_or_thaw},
      Route{"GET", "/v1/tenants", &ControlApi::list_tenants},
      Route{"DELETE", "/v1/tenants/{tenant}", &ControlApi::delete_tenant, "end_sessions"},
      Route{"GET", "/v1/tenants/{tenant}/credentials", &ControlApi::list_tenant_credentials},
      Route{"PUT", "/v1/tenants/{tenant}/credentials/{name}", &ControlApi::put_tenant_credential},
      Route{"DELETE", "/v1/tenants/{tenant}/credentials/{name}",
            &ControlApi::remove_tenant_credential},
      Route{"GET", "/v1/questions", &ControlApi::list_questions},
      Route{"POST", "/v1/questions/{question}/answer", &ControlApi::answer_question},
      Route{"POST", "/v1/approvals/reload", &ControlApi::reload_approvals},
      Route{"POST", "/v1/credentials/{credential}/revoke", &ControlApi::revoke_credential},
  };
  const auto match = match_route(routes, request.head.method, request.head.path());
  if (match.route != nullptr) co_return co_await follow(*match.route, request, match.name);
  if (match.methods.empty()) {
    co_return problem(404, "no_such_route",
                      fmt::format("there is no route {}", printable(request.head.path())));
  }
  auto reply =
      problem(405, "method_not_allowed", "this route takes " + join(match.methods, " or "));
  reply.fields.add("Allow", join(match.methods, ", "));
  co_return reply;
}

Task<OwnReply> ControlApi::follow(const Route& route, const ApiRequest& request, std::string name) {
  // Its client has reported a failure.
  if (request.abandoned && route.opens_at_once()) co_return problem(409, "failed", "nobody waits");
  // The sessions that it has closed come back, so they must not seem to have ended.
  if (mode_ == "serve" && sessions_.ending.is_ending_all() && route.is_about_sessions())
    co_return problem(503, "stopping", "the daemon is stopping; ask again once it is back");
  auto query = read_query(request.head.query(), route.parameters);
  if (!query) co_return bad_request(query.error());
  // A condition that is ignored would let through what it was to prevent.
  if (request.head.fields.count("If-Match") > 0 && !route.is_about_policy())
    co_return problem(400, "bad_request",
                      "If-Match: only the routes of a session's policy take it");
  Call call{.request = request, .query = std::move(*query)};
  if (route.pattern.contains("{session}")) {
    call.session = sessions_.table.find(name);
    if (call.session == nullptr) call.session = sessions_.table.find_by_name(name);
    if (call.session == nullptr) {
      const FailedSession* failed = sessions_.table.find_failed(name);
      if (failed == nullptr) {
        co_return problem(404, "no_such_session", "there is no session " + printable(name));
      }
      if (!route.takes_failed_session()) {
        co_return problem(409, "session_failed",
                          fmt::format("the session {} has not come back: {}", printable(name),
                                      failed->cause.message));
      }
      call.session = &failed->session;
      call.failure = &failed->cause;
    }
    if (auto refusal = refuse_if_changed(request.head, *call.session))
      co_return std::move(*refusal);
  } else if (route.pattern.contains("{question}")) {
    call.question = questions_.find(name);
    if (call.question == nullptr) {
      co_return problem(404, "no_such_question", "there is no open question " + printable(name));
    }
  } else if (route.pattern.contains("{credential}")) {
    call.credential = name;
  }
  auto pending = (this->*route.handler)(call);
  co_return co_await pending;
}

Task<> ControlApi::stream_events(ReplyStream& client, QuestionBoard::Role role) {
  EventStream stream(client, questions_, sessions_.table.events(), role);
  co_await stream.run();
}

Task<OwnReply> ControlApi::events(Call call) {
  const auto approver = read_switch(call.query, "approver");
  if (!approver) co_return bad_request(approver.error());
  const auto role = *approver ? QuestionBoard::Role::approver : QuestionBoard::Role::observer;
  OwnReply reply{.content_type = "text/event-stream"};
  reply.stream = [this, role](ReplyStream& client) { return stream_events(client, role); };
  co_return reply;
}

Task<OwnReply> ControlApi::revoke_credential(Call call) {
  const auto given =
      read_document<api::RevocationScope>(call.request.body.empty() ? "{}" : call.request.body);
  if (!given) co_return bad_request(given.error());
  if (given->tenant == "") co_return problem(400, "bad_request", "tenant: it is empty");
  const std::string& name = call.credential;
  const bool is_known =
      given->tenant ? sessions_.provisions.config_for(*given->tenant).credentials.contains(name)
                    : sessions_.provisions.config.credentials.contains(name) ||
                          sessions_.provisions.tenants.any_has(name);
  if (!is_known)
    co_return problem(404, "no_such_credential", "there is no credential " + printable(name));
  const auto revoked = co_await sessions_.credentials.revoke(name, given->tenant);
  if (!revoked) co_return problem(500, "failed", revoked.error().message);
  co_return ok(api::CredentialRevoked{revoked->sessions, revoked->issuer_failure});
}

Task<OwnReply> ControlApi::list_questions(Call /*call*/) {
  std::vector<api::Question> documents;
  documents.reserve(questions_.open().size());
  for (const Question& question : questions_.open())
    documents.push_back(questions_.document(question));
  co_return ok(documents);
}

Task<OwnReply> ControlApi::answer_question(Call call) {
  const auto given = read_document<api::Answer>(call.request.body);
  if (!given) co_return problem(400, "bad_request", given.error().message);
  const auto meant = understand(*given, *call.question);
  if (!meant) co_return bad_request(meant.error());
  const auto answered = co_await questions_.answer(call.question->id, *meant,
                                                   fmt::format("uid {}", call.request.user));
  if (!answered) co_return problem(409, "not_answered", answered.error().message);
  if (answered->save_failure) co_return problem(500, "not_saved", answered->save_failure->message);
  api::Answered document;
  if (answered->saved_rule) document.saved_rule = describe(*answered->saved_rule);
  co_return ok(document);
}

Task<OwnReply> ControlApi::reload_approvals(Call /*call*/) {
  const auto reloaded = co_await sessions_.policies.reload_saved_answers();
  if (!reloaded) co_return problem(500, "failed", reloaded.error().message);
  co_return ok(Done{});
}

}  // namespace postern

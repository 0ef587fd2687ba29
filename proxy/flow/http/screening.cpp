#include "proxy/flow/http/screening.hpp"

#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/wire/content/graphql.hpp"
#include "proxy/wire/content/judged_body.hpp"
#include "proxy/wire/content/mcp.hpp"
#include "proxy/wire/content/method_override.hpp"

namespace postern {
namespace {

void send_refusal_as(ClientExchange& client, const Refusal& refusal, bool as_success,
                     std::string_view media_type, std::string_view body) {
  ResponseHead head = denial_head(refusal);
  if (as_success) {
    head.status = 200;
    head.phrase = "OK";
  }
  head.fields.add("Content-Type", media_type);
  send_text_reply(client, std::move(head), body);
}

bool depends_on_method(const Session& session, const Attempt& attempt) {
  static constexpr std::array methods{"DELETE", "PUT", "PATCH", "GET"};
  if (!session.policy().tells_methods_apart(attempt.destination)) return false;
  Attempt other = attempt;
  for (const auto* method : methods) {
    other.method = method;
    if (!std::holds_alternative<Grant>(session.decide(other))) return true;
  }
  return false;
}

std::unexpected<Refusal> body_too_slow() {
  return refuse(Reason::limit_exceeded, "the body that a rule must read took more than {} s",
                limits::judged_body_time.count());
}

// Whether the request would fare better if its body turned out to be empty.
bool is_hindered_by_body(const Session& session, const Attempt& attempt) {
  if (!attempt.body || std::holds_alternative<Grant>(session.decide(attempt))) return false;
  Attempt bodiless = attempt;
  bodiless.body = false;
  return !std::holds_alternative<Refusal>(session.decide(bodiless));
}

}  // namespace

Task<Verdict<>> Screening::read_content() {
  const Framing framing = request().framing;
  if (framing.kind == Framing::Kind::streamed && is_hindered_by_body(session_, attempt())) {
    auto read = co_await within(limits::judged_body_time, body_.hold_more());
    if (!read) co_return body_too_slow();
    if (!*read) co_return *read;
    if (body_.is_held()) {
      request().framing = {};
      request().fields.erase("Transfer-Encoding");
      flow_.note_empty_body();
    }
  }
  if (const auto language = session_.policy().language_to_read(attempt())) {
    if (*language == Language::llm) co_return co_await read_model_request();
    co_return co_await read_as(*language);
  }
  if (!is_worth_searching_first()) co_return {};
  auto read = co_await within(limits::judged_body_time, read_whole());
  if (!read) co_return body_too_slow();
  co_return *read;
}

// A short body is held, so that an override in it is refused before the origin is dialled.
bool Screening::is_worth_searching_first() {
  const RequestHead& head = request();
  return head.framing.kind == Framing::Kind::length &&
         head.framing.length <= limits::searched_first_bytes && !head.fields.find("Expect") &&
         BodyOverrideSearch::for_request(head) && depends_on_method(session_, attempt()) &&
         !std::holds_alternative<Refusal>(session_.decide(attempt()));
}

Task<Verdict<>> Screening::read_as(Language language) {
  Content content{language};
  auto actions = co_await within(limits::judged_body_time, read_actions(content));
  if (!actions) co_return body_too_slow();
  if (body_.is_broken()) co_return pass(*actions);
  if (*actions) {
    content.actions = std::move(**actions);
  } else {
    content.fault = std::move(actions->error());
  }
  std::size_t action_bytes = 0;
  for (const Action& action : content.actions) action_bytes += sizeof action + action.name.size();
  flow_.set_content(std::make_shared<const Content>(std::move(content)));
  co_return body_.charge_parsed(action_bytes);
}

Task<Verdict<>> Screening::read_model_request() {
  auto route = read_llm_route(request(), attempt().websocket);
  if (!attempt().method_overrides.empty()) {
    route = refuse(Reason::bad_request, "it has a method override");
  }
  if (!route || !*route) {
    Content content{Language::llm};
    if (!route) content.fault = std::move(route.error());
    flow_.set_content(std::make_shared<const Content>(std::move(content)));
    co_return {};
  }
  model_ = std::make_unique<ModelRequest>(connection_, client_, flow_, body_, std::move(**route));
  auto content = co_await within(limits::judged_body_time, model_->read_start());
  if (!content) co_return body_too_slow();
  if (!*content) co_return pass(*content);
  flow_.set_content(std::move(**content));
  co_return {};
}

Task<Screening::Actions> Screening::read_actions(Content& content) {
  if (attempt().websocket) co_return refuse(Reason::not_allowed, "it opens a WebSocket");
  if (!attempt().method_overrides.empty()) {
    co_return refuse(Reason::bad_request, "it has a method override");
  }
  if (content.language == Language::git) co_return co_await read_git(content);
  auto whole = co_await read_whole();
  if (!whole) co_return pass(whole);
  if (content.language == Language::mcp) co_return read_mcp_request(request(), body_.held());
  co_return read_graphql_request(request(), body_.held());
}

Task<Screening::Actions> Screening::read_git(Content& content) {
  const RequestHead& head = request();
  auto endpoint = read_git_endpoint(head.method, head.target);
  if (!endpoint) co_return pass(endpoint);
  content.repository = endpoint->repository;
  if (endpoint->body == GitEndpoint::Body::unread) {
    // A fetch can't write, so its body streams unread, compressed or not.
    const auto type = endpoint->media_type;
    if (!type.empty() && sole_media_type(head.fields).value_or("") != type) {
      co_return refuse(Reason::bad_request, "its Content-Type is not {}", type);
    }
    if ((head.method == "GET" || head.method == "HEAD") && !body_.is_held()) {
      co_return refuse(Reason::bad_request, "it is a {} with a body", head.method);
    }
    co_return std::vector<Action>(1, endpoint->action);
  }
  if (auto plain = check_plain_body(head.fields, endpoint->media_type); !plain) {
    co_return pass(plain);
  }
  if (endpoint->body == GitEndpoint::Body::lfs_batch) {
    is_lfs_batch_ = true;
    auto whole = co_await read_whole();
    if (!whole) co_return pass(whole);
    auto action = read_lfs_batch(body_.held());
    if (!action) co_return pass(action);
    co_return std::vector<Action>(1, *action);
  }
  push_ = std::make_unique<PushReader>();
  while (true) {
    auto done = push_->advance(body_.held(), body_.is_held());
    if (!done) co_return pass(done);
    if (*done) co_return push_->actions();
    auto more = co_await body_.hold_more();
    if (!more) co_return pass(more);
  }
}

Task<Verdict<>> Screening::read_whole() {
  auto fits = co_await body_.hold_all(limits::judged_body_bytes);
  if (!fits) co_return pass(fits);
  if (*fits) co_return {};
  co_return refuse(Reason::limit_exceeded, "its body is over {} MiB",
                   limits::judged_body_bytes >> 20U);
}

Verdict<bool> Screening::guard_method() {
  if (model_ && model_->guards_method()) return false;
  auto search = BodyOverrideSearch::for_request(request());
  if (!search) return false;
  auto clean = search->search(body_.is_held() ? body_.held() : "");
  if ((clean && body_.is_held()) || !depends_on_method(session_, attempt())) return false;
  if (!clean) return pass(clean);
  return true;
}

Task<> Screening::turn_down(Refusal refusal) {
  const auto content = attempt().content;
  if (model_ || (content && content->language == Language::llm)) {
    co_return deny_model_request(session_, flow_, client_, refusal);
  }
  if (!content || flow_.is_open() || http_status_of(refusal.reason) >= 500) {
    co_return deny(flow_, client_, refusal);
  }
  refusal = flow_.refuse(std::move(refusal));
  const auto code = code_of(refusal.reason);
  const auto text = denial_text(flow_.attempt(), refusal);
  const auto message = trim(text);
  const std::string_view body = body_.held();
  if (content->language == Language::graphql) {
    co_return send_refusal_as(client_, refusal, !content->actions.empty(), "application/json",
                              graphql_errors(body, code, message));
  }
  if (content->language == Language::mcp) {
    const auto errors = json_rpc_errors(body, code, message, content->fault);
    co_return send_refusal_as(client_, refusal, errors.is_reply, "application/json", errors.text);
  }
  if (is_lfs_batch_) {
    json::object error;
    error["message"] = message;
    co_return send_refusal_as(client_, refusal, false, "application/vnd.git-lfs+json",
                              write_json(error));
  }
  std::optional<std::string> report;
  if (push_) report = push_->rejection(fmt::format("Postern: {}: {}", code, refusal.detail), text);
  if (!report) co_return deny(flow_, client_, refusal);
  // git reads no reply until it has sent its whole pack.
  co_await within(limits::refused_pack_time, body_.discard_rest());
  send_refusal_as(client_, refusal, true, "application/x-git-receive-pack-result", *report);
}

}  // namespace postern

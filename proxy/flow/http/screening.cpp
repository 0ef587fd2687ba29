#include "proxy/flow/http/screening.hpp"

#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/wire/content/graphql.hpp"
#include "proxy/wire/content/judged_body.hpp"
#include "proxy/wire/content/mcp.hpp"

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

Task<Verdict<>> ScreenedExchange::read_content(const Session& session, Flow& flow) {
  const Attempt& attempt = flow.attempt().value();
  const Framing framing = request().framing;
  if (framing.kind == Framing::Kind::streamed && is_hindered_by_body(session, attempt)) {
    auto read = co_await within(limits::judged_body_time, read_more());
    if (!read) co_return body_too_slow();
    if (!*read) co_return *read;
    if (ended_) {
      request().framing = {};
      request().fields.erase("Transfer-Encoding");
      flow.note_empty_body();
    }
  }
  if (const auto language = session.policy().language_to_read(attempt)) {
    co_return co_await read_as(*language, flow);
  }
  if (!is_worth_searching_first(session, attempt)) co_return {};
  auto read = co_await within(limits::judged_body_time, read_whole());
  if (!read) co_return body_too_slow();
  co_return *read;
}

// A short body is held, so that an override in it is refused before the origin is dialled.
bool ScreenedExchange::is_worth_searching_first(const Session& session, const Attempt& attempt) {
  const RequestHead& head = request();
  return head.framing.kind == Framing::Kind::length &&
         head.framing.length <= limits::searched_first_bytes && !head.fields.find("Expect") &&
         BodyOverrideSearch::for_request(head) && depends_on_method(session, attempt) &&
         !std::holds_alternative<Refusal>(session.decide(attempt));
}

Task<Verdict<>> ScreenedExchange::read_as(Language language, Flow& flow) {
  const Attempt& attempt = flow.attempt().value();
  ended_ = !request().framing.has_body();
  Content content{language};
  auto actions = co_await within(limits::judged_body_time, read_actions(attempt, content));
  if (!actions) co_return body_too_slow();
  if (broken_) co_return pass(*actions);
  if (*actions) {
    content.actions = std::move(**actions);
  } else {
    content.fault = std::move(actions->error());
  }
  for (const Action& action : content.actions) action_bytes_ += sizeof action + action.name.size();
  flow.set_content(std::make_shared<const Content>(std::move(content)));
  co_return charge(held_.size() + action_bytes_);
}

Task<ScreenedExchange::Actions> ScreenedExchange::read_actions(const Attempt& attempt,
                                                               Content& content) {
  if (attempt.websocket) co_return refuse(Reason::not_allowed, "it opens a WebSocket");
  if (!attempt.method_overrides.empty()) {
    co_return refuse(Reason::bad_request, "it has a method override");
  }
  if (content.language == Language::git) co_return co_await read_git(content);
  auto whole = co_await read_whole();
  if (!whole) co_return pass(whole);
  if (content.language == Language::mcp) co_return read_mcp_request(request(), held_);
  co_return read_graphql_request(request(), held_);
}

Task<ScreenedExchange::Actions> ScreenedExchange::read_git(Content& content) {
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
    if ((head.method == "GET" || head.method == "HEAD") && !ended_) {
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
    auto action = read_lfs_batch(held_);
    if (!action) co_return pass(action);
    co_return std::vector<Action>(1, *action);
  }
  push_ = std::make_unique<PushReader>();
  while (true) {
    auto done = push_->advance(held_, ended_);
    if (!done) co_return pass(done);
    if (*done) co_return push_->actions();
    auto more = co_await read_more();
    if (!more) co_return pass(more);
  }
}

Task<Verdict<>> ScreenedExchange::read_whole() {
  while (std::max<std::uint64_t>(held_.size(), request().framing.length) <=
         limits::judged_body_bytes) {
    if (ended_) co_return {};
    auto more = co_await read_more();
    if (!more) co_return more;
  }
  co_return refuse(Reason::limit_exceeded, "its body is over {} MiB",
                   limits::judged_body_bytes >> 20U);
}

Task<Verdict<>> ScreenedExchange::read_more() {
  if (held_.empty() && request().fields.has_item("Expect", "100-continue")) {
    request().fields.erase("Expect");
    client_.send_head({.status = 100, .phrase = "Continue"});
  }
  auto piece = co_await client_.read_body();
  broken_ = !piece;
  if (!piece) co_return pass(piece);
  auto charged = charge(held_.size() + piece->size());
  broken_ = !charged;
  if (!charged) co_return charged;
  held_ += *piece;
  ended_ = piece->empty();
  co_return {};
}

Verdict<> ScreenedExchange::charge(std::size_t bytes) {
  const auto total = session_bytes_ - charged_ + bytes;
  if (total > limits::session_held_body_bytes) {
    return refuse(Reason::limit_exceeded, "this session's requests already hold {} MiB of bodies",
                  limits::session_held_body_bytes >> 20U);
  }
  session_bytes_ = total;
  charged_ = bytes;
  return {};
}

Verdict<> ScreenedExchange::guard_method(const Session& session, const Attempt& attempt,
                                         std::string_view taken) {
  auto search = BodyOverrideSearch::for_request(request());
  if (!search) return {};
  auto clean = search->search(ended_ && taken.empty() ? std::string_view(held_) : taken);
  if ((clean && ended_) || !depends_on_method(session, attempt)) return {};
  if (clean) search_ = std::move(search);
  return clean;
}

Task<Verdict<std::string_view>> ScreenedExchange::read_body() {
  if (held_.empty() && !ended_ && !search_) return client_.read_body();
  return read_screened();
}

Task<Verdict<std::string_view>> ScreenedExchange::read_screened() {
  Verdict<std::string_view> piece = std::string_view(held_).substr(replayed_, limits::read_bytes);
  replayed_ += piece->size();
  if (piece->empty()) {
    std::string().swap(held_);
    replayed_ = 0;
    std::ignore = charge(action_bytes_);  // less than before, which is never refused
    if (!ended_) piece = co_await client_.read_body();
    if (piece && piece->empty()) ended_ = true;
  }
  if (piece && search_) {
    if (auto clean = search_->search(*piece); !clean) co_return pass(clean);
  }
  co_return piece;
}

Task<> ScreenedExchange::discard_rest() {
  while (!ended_) {
    const auto piece = co_await client_.read_body();
    ended_ = !piece || piece->empty();
  }
}

Task<> ScreenedExchange::turn_down(Flow& flow, Refusal refusal, std::string_view taken) {
  const auto content = flow.attempt().value().content;
  if (!content || http_status_of(refusal.reason) >= 500) co_return deny(flow, *this, refusal);
  flow.refuse(refusal);
  const auto code = code_of(refusal.reason);
  const auto text = denial_text(flow.attempt(), refusal);
  const auto message = trim(text);
  const std::string_view body = held_.empty() ? taken : std::string_view(held_);
  if (content->language == Language::graphql) {
    co_return send_refusal_as(*this, refusal, !content->actions.empty(), "application/json",
                              graphql_errors(body, code, message));
  }
  if (content->language == Language::mcp) {
    const auto errors = json_rpc_errors(body, code, message, content->fault);
    co_return send_refusal_as(*this, refusal, errors.is_reply, "application/json", errors.text);
  }
  if (is_lfs_batch_) {
    json::object error;
    error["message"] = message;
    co_return send_refusal_as(*this, refusal, false, "application/vnd.git-lfs+json",
                              write_json(error));
  }
  std::optional<std::string> report;
  if (push_) report = push_->rejection(fmt::format("Postern: {}: {}", code, refusal.detail), text);
  if (!report) co_return deny(flow, *this, refusal);
  // git reads no reply until it has sent its whole pack.
  co_await within(limits::refused_pack_time, discard_rest());
  send_refusal_as(*this, refusal, true, "application/x-git-receive-pack-result", *report);
}

}  // namespace postern

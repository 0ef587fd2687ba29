#include <algorithm>

#include "app/api/documents.hpp"
#include "app/config/ceilings.hpp"
#include "app/config/sections.hpp"
#include "app/control/replies.hpp"
#include "app/control/session_template.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::string_view state_of(const SupervisedSession& session, const Error* failure) {
  if (failure != nullptr) return "failed";
  return session.frozen ? "frozen" : "active";
}

api::Session document_of(const SupervisedSession& session, const std::string& mode,
                         const Error* failure = nullptr) {
  api::Session document{session.id,
                        session.name,
                        mode,
                        ::getpid(),
                        format_time(session.started),
                        session.proxy_url,
                        session.approval_scope,
                        session.policy_number,
                        session.details,
                        session.labels};
  if (session.expires) document.expires = format_time(*session.expires);
  if (!session.tenant.empty()) document.tenant = session.tenant;
  document.frozen = session.frozen;
  document.state = state_of(session, failure);
  if (failure != nullptr) document.failure = failure->message;
  document.exit = session.exit;
  if (document.exit) document.exit->password.reset();
  return document;
}

// Its policy is left in `policy`, still to be read.
Result<SessionRequest> session_request_of(api::NewSession given,
                                          std::optional<PolicyText>& policy) {
  SessionRequest request{.name = std::move(given.name),
                         .exit = std::move(given.exit),
                         .opens_any_address = false,
                         .keeping = Keeping::until_ended};
  if (auto name = check_plain_name("a session's name", request.name, "._-"); !name)
    return pass(name);
  if (given.approval_scope) {
    request.approval_scope = std::move(*given.approval_scope);
    auto scope = check_plain_name("an approval scope", request.approval_scope, "._-/");
    if (!scope) return pass(scope);
  }
  if (given.labels) request.labels = std::move(*given.labels);
  if (given.tenant == "") return fail("tenant: it is empty");
  request.tenant = given.tenant.value_or("");
  if (given.ttl) {
    const auto ttl = parse_duration(*given.ttl);
    if (!ttl) return fail("ttl: {}", ttl.error().message);
    request.ttl = *ttl;
  }
  if (given.policy) {
    auto text = policy_text_of(*given.policy, given.policy_source);
    if (!text) return pass(text);
    policy = std::move(*text);
  }
  if (given.from) {
    if (auto taken = inherit_from(*given.from, request, policy); !taken)
      return fail("the template: {}", taken.error().message);
  }
  if (auto labels = check_session_labels(request.labels); !labels) return pass(labels);
  if (!request.tenant.empty()) {
    if (auto tenant = check_plain_name("a tenant's name", request.tenant, "._-"); !tenant)
      return pass(tenant);
  }
  if (request.exit) {
    if (auto checked = check_exit_plan(*request.exit); !checked) return pass(checked);
  }
  return request;
}

const SupervisedSession* live_template(const SessionTable& table, const json::value& from) {
  const std::string name(from.get_string().subview());
  const SupervisedSession* source = table.find(name);
  return source != nullptr ? source : table.find_by_name(name);
}

// Whose session it will be, if the request is sound.
std::string tenant_asked_for(const api::NewSession& given, const SessionTable& table) {
  if (given.tenant || !given.from) return given.tenant.value_or("");
  if (!given.from->is_string())
    return from_json<std::string>(json_member(*given.from, "tenant")).value_or("");
  const SupervisedSession* source = live_template(table, *given.from);
  return source != nullptr ? source->tenant : "";
}

}  // namespace

Task<OwnReply> ControlApi::create_session(Call call) {
  if (mode_ != "serve")
    co_return problem(409, "not_a_daemon", "only 'postern serve' makes sessions");
  auto given = read_document<api::NewSession>(call.request.body);
  if (!given) co_return bad_request(given.error());
  auto key = read_idempotency_key(call.request.head.fields);
  if (!key) co_return bad_request(key.error());
  std::optional<CreationMark> mark;
  std::optional<Creations::Claim> claim;
  if (*key) {
    mark = mark_of_creation(std::move(**key), parse_json(call.request.body).value_or(nullptr));
    co_await creations_.settled(*mark);
    if (const auto made = creations_.made_by(*mark); made.session != nullptr) {
      OwnReply reply = created_reply(*made.session, made.failure);
      reply.fields.add("Idempotent-Replayed", "true");
      co_return reply;
    }
    std::string tenant = tenant_asked_for(*given, sessions_.table);
    if (creations_.is_key_taken(mark->key, tenant)) {
      co_return problem(409, "idempotency_conflict",
                        fmt::format("the Idempotency-Key '{}' came with another body before; "
                                    "repeat that body, or use a new key",
                                    mark->key));
    }
    claim.emplace(creations_, *mark, std::move(tenant));
  }
  auto opening = open_session(std::move(*given), std::move(mark));
  co_return co_await opening;
}

Task<OwnReply> ControlApi::open_session(api::NewSession given, std::optional<CreationMark> mark) {
  if (given.from && given.from->is_string()) {
    const SupervisedSession* source = live_template(sessions_.table, *given.from);
    if (source == nullptr) {
      co_return problem(404, "no_such_session",
                        "there is no session " + printable(given.from->get_string().subview()));
    }
    const auto exported = co_await export_session(sessions_, source->id);
    if (!exported) co_return problem(409, "not_created", exported.error().message);
    given.from = to_json(*exported);
  }
  std::optional<PolicyText> policy;
  auto request = session_request_of(std::move(given), policy);
  if (!request) co_return bad_request(request.error());
  request->creation = std::move(mark);
  if (policy) {
    auto read = co_await sessions_.policies.read(std::move(*policy), request->tenant);
    if (!read) co_return bad_request(read.error());
    request->policy = std::move(*read);
  }
  if (sessions_.table.find_by_name(request->name) != nullptr ||
      sessions_.table.find(request->name) != nullptr) {
    co_return problem(409, "name_taken",
                      fmt::format("there is a session named {} already", request->name));
  }
  if (sessions_.table.find_failed(request->name) != nullptr) {
    co_return problem(409, "name_taken",
                      fmt::format("a failed session is named {}; end it first", request->name));
  }
  const auto opened = co_await sessions_.opening.open(std::move(*request));
  if (!opened) co_return problem(409, "not_created", opened.error().message);
  co_return created_reply(sessions_.table.at(opened->id), nullptr);
}

OwnReply ControlApi::created_reply(const SupervisedSession& session, const Error* failure) const {
  api::Session document = document_of(session, mode_, failure);
  const PolicySettings terms = sessions_.provisions.terms_of(session).policy();
  document.warnings =
      ceiling_warnings_for(terms.allow, sessions_.provisions.config, session.tenant);
  return ok(document);
}

Task<OwnReply> ControlApi::list_sessions(Call call) {
  auto query = SessionListQuery::read(call.query);
  if (!query) co_return bad_request(query.error());
  std::vector<api::Session> documents;
  bool has_more = false;
  sessions_.table.visit_after(query->after, [&](const auto& session, const Error* failure) {
    if ((query->tenant && session.tenant != *query->tenant) ||
        (query->state && state_of(session, failure) != *query->state) ||
        !std::ranges::includes(session.labels, query->labels)) {
      return true;
    }
    has_more = documents.size() == query->limit;
    if (!has_more) documents.push_back(document_of(session, mode_, failure));
    return !has_more;
  });
  OwnReply reply = ok(documents);
  if (has_more) {
    query->after = documents.back().id;
    reply.fields.add("Link", fmt::format("</v1/sessions?{}>; rel=\"next\"", query->to_query()));
  }
  co_return reply;
}

Task<OwnReply> ControlApi::show_session(Call call) {
  co_return ok(document_of(*call.session, mode_, call.failure));
}

Task<OwnReply> ControlApi::amend_session(Call call) {
  if (mode_ != "serve")
    co_return problem(409, "not_a_daemon",
                      "only a session of 'postern serve' has a TTL and labels");
  const SupervisedSession& session = *call.session;
  auto patch = SessionPatch::read(call.request.body, session.labels);
  if (!patch) co_return bad_request(patch.error());
  if (patch->ttl &&
      (session.keeping != Keeping::until_ended || session.details.contains(pod_uid_detail))) {
    co_return problem(
        409, "not_updated",
        "the session of --listen or of a pod lasts as long as that, and takes no TTL");
  }
  AmendSession change{session.id, std::move(patch->labels), session.expires,
                      fmt::format("uid {}", call.request.user)};
  if (patch->sets_ttl) change.expires.reset();
  if (patch->ttl) change.expires = wall_now() + *patch->ttl;
  // A short TTL may end the session before the reply.
  api::Session document = document_of(session, mode_);
  document.labels = change.labels;
  document.expires.reset();
  if (change.expires) document.expires = format_time(*change.expires);
  const auto amended = co_await sessions_.amendments.amend(std::move(change));
  if (!amended && sessions_.saver.is_behind(document.id))
    co_return problem(500, "failed", amended.error().message);
  if (!amended) co_return problem(409, "not_updated", amended.error().message);
  co_return ok(document);
}

Task<OwnReply> ControlApi::end_session(Call call) {
  const auto summary = co_await sessions_.ending.end(call.session->id);
  if (!summary) co_return problem(500, "failed", summary.error().message);
  const api::Usage usage = usage_document(summary->usage);
  co_return ok(api::SessionEnded{usage.allowed, usage.refused, usage});
}

Task<OwnReply> ControlApi::show_environment(Call call) {
  const auto variables = environments_.variables(*call.session, sessions_.provisions);
  if (!variables) co_return problem(500, "failed", variables.error().message);
  co_return ok(*variables);
}

}  // namespace postern

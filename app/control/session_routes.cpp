#include <algorithm>

#include "app/api/documents.hpp"
#include "app/config/ceilings.hpp"
#include "app/config/sections.hpp"
#include "app/control/replies.hpp"
#include "app/control/session_template.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t max_name_bytes = 128;
constexpr std::size_t max_labels = 64;
constexpr std::size_t max_label_value_bytes = 256;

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
  document.state = session.frozen ? "frozen" : "active";
  if (failure != nullptr) {
    document.state = "failed";
    document.failure = failure->message;
  }
  document.exit = session.exit;
  if (document.exit) document.exit->password.reset();
  return document;
}

Result<> check_session_labels(const std::map<std::string, std::string>& labels) {
  if (labels.size() > max_labels) return fail("a session has at most {} labels", max_labels);
  for (const auto& [key, value] : labels) {
    if (auto checked = check_plain_name("a label's key", key, "._-/"); !checked) return checked;
    const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
    if (value.size() > max_label_value_bytes || std::ranges::any_of(value, is_control)) {
      return fail("the label {} must be one line of at most {} bytes", key, max_label_value_bytes);
    }
  }
  return {};
}

Result<PolicyText> policy_text_of(const json::value& policy,
                                  const std::optional<std::string>& source) {
  const std::string name = printable(source.value_or("policy"));
  if (policy.is_string()) return PolicyText{std::string(policy.get_string().subview()), name};
  if (policy.is_object()) return PolicyText{write_json(policy), name};
  return fail("policy: expected an object, or a string of YAML");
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

}  // namespace

Result<> check_plain_name(std::string_view what, std::string_view name, std::string_view marks) {
  const auto is_plain = [marks](char c) { return is_alnum(c) || marks.contains(c); };
  if (!name.empty() && name.size() <= max_name_bytes && is_alnum(name.front()) &&
      std::ranges::all_of(name, is_plain)) {
    return {};
  }
  return fail(
      "'{}' can't be {}; use up to {} letters, digits and any of {}, from a letter or digit on",
      printable(name, max_name_bytes), what, max_name_bytes, marks);
}

Task<OwnReply> ControlApi::create_session(Call call) {
  if (mode_ != "serve")
    co_return problem(409, "not_a_daemon", "only 'postern serve' makes sessions");
  auto given = read_document<api::NewSession>(call.request.body);
  if (!given) co_return bad_request(given.error());
  if (given->from && given->from->is_string()) {
    const std::string name(given->from->get_string().subview());
    const SupervisedSession* source = sessions_.table.find(name);
    if (source == nullptr) source = sessions_.table.find_by_name(name);
    if (source == nullptr)
      co_return problem(404, "no_such_session", "there is no session " + printable(name));
    const auto exported = co_await export_session(sessions_, source->id);
    if (!exported) co_return problem(409, "not_created", exported.error().message);
    given->from = to_json(*exported);
  }
  std::optional<PolicyText> policy;
  auto request = session_request_of(std::move(*given), policy);
  if (!request) co_return bad_request(request.error());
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
  const SupervisedSession& session = sessions_.table.open().at(opened->id);
  api::Session document = document_of(session, mode_);
  const PolicySettings terms = sessions_.provisions.terms_of(session).policy();
  document.warnings =
      ceiling_warnings_for(terms.allow, sessions_.provisions.config, session.tenant);
  co_return ok(document);
}

Task<OwnReply> ControlApi::update_policy(Call call) {
  const auto given = read_document<api::NewPolicy>(call.request.body);
  if (!given) co_return bad_request(given.error());
  auto policy = policy_text_of(given->policy, given->policy_source);
  if (!policy) co_return bad_request(policy.error());
  const std::string id = call.session->id;
  const std::string tenant = call.session->tenant;
  auto read = co_await sessions_.policies.read(std::move(*policy), tenant);
  if (!read) co_return bad_request(read.error());
  auto warnings = ceiling_warnings_for(read->settings.allow, sessions_.provisions.config, tenant);
  const auto number = co_await sessions_.policies.update(id, std::move(*read));
  if (!number) co_return problem(409, "not_updated", number.error().message);
  questions_.refuse_unattended();
  co_return ok(api::PolicyUpdated{*number, std::move(warnings)});
}

Task<OwnReply> ControlApi::list_sessions(Call call) {
  if (call.parameter == "") co_return problem(400, "bad_request", "tenant: it is empty");
  std::vector<api::Session> documents;
  const auto add = [&](const SupervisedSession& session, const Error* failure) {
    if (call.parameter && session.tenant != *call.parameter) return;
    documents.push_back(document_of(session, mode_, failure));
  };
  for (const auto& [id, session] : sessions_.table.open()) add(session, nullptr);
  for (const auto& [id, failed] : sessions_.table.failed()) add(failed->session, &failed->cause);
  co_return ok(documents);
}

Task<OwnReply> ControlApi::show_session(Call call) {
  co_return ok(document_of(*call.session, mode_, call.failure));
}

Task<OwnReply> ControlApi::end_session(Call call) {
  const auto summary = co_await sessions_.ending.end(call.session->id);
  if (!summary) co_return problem(500, "failed", summary.error().message);
  co_return ok(api::SessionEnded{summary->allowed, summary->refused});
}

Task<OwnReply> ControlApi::show_policy(Call call) {
  const PolicySettings policy = sessions_.provisions.terms_of(*call.session).listed_policy();
  co_return ok(api::Policy{
      .number = call.session->policy_number,
      .unlisted = boost::describe::enum_to_string(policy.unlisted, ""),
      .no_approver = boost::describe::enum_to_string(policy.no_approver, ""),
      .prompt_timeout_ms = policy.prompt_timeout.count(),
      .allow = written_rules(policy.allow),
      .ask = written_rules(policy.ask),
      .deny = written_rules(policy.deny),
      .saved_answers = written_rules(call.session->saved_answers),
      .credentials = policy.credentials,
      .budget = api::Budget{policy.budget.upload_bytes, policy.budget.upload_bytes_per_host,
                            policy.budget.requests_per_minute, policy.budget.connections,
                            policy.budget.tokens},
      .on_evasion = boost::describe::enum_to_string(policy.on_evasion, ""),
      .deny_lists = deny_lists_of(policy),
  });
}

Task<OwnReply> ControlApi::show_environment(Call call) {
  const auto variables = environments_.variables(*call.session, sessions_.provisions);
  if (!variables) co_return problem(500, "failed", variables.error().message);
  co_return ok(*variables);
}

Task<OwnReply> ControlApi::add_rule(Call call) {
  const auto given = read_document<api::NewRule>(call.request.body);
  if (!given) co_return problem(400, "bad_request", given.error().message);
  if (given->list != "allow" && given->list != "deny") {
    co_return problem(400, "bad_request", "list: expected allow or deny");
  }
  const bool is_allow = given->list == "allow";
  const auto rule = parse_rule_for(is_allow ? RuleList::allow : RuleList::deny, given->rule,
                                   "session " + given->list);
  if (!rule) co_return problem(400, "bad_request", rule.error().message);
  if (is_allow && (!call.session->opens_any_address || call.request.user != ::geteuid())) {
    const auto grantable = check_grantable(*rule, sessions_.provisions.config.network);
    if (!grantable) co_return bad_request(grantable.error());
  }
  std::vector<std::string> warnings;
  if (is_allow) {
    warnings = ceiling_warnings_for({*rule}, sessions_.provisions.config, call.session->tenant);
  }
  const AddedAs list = is_allow ? AddedAs::allow : AddedAs::deny;
  const auto number = co_await sessions_.policies.add_rule(call.session->id, list, *rule);
  if (!number) co_return problem(500, "failed", number.error().message);
  co_return ok(api::RuleAdded{describe(*rule), *number, std::move(warnings)});
}

Task<OwnReply> ControlApi::forget_rule(Call call) {
  const auto given = read_document<api::RuleToForget>(call.request.body);
  if (!given) co_return bad_request(given.error());
  auto rule = parse_rule_for(RuleList::deny, given->rule, "session forget");
  if (!rule) rule = parse_rule_for(RuleList::allow, given->rule, "session forget");
  if (!rule) co_return bad_request(rule.error());
  const auto forgotten = co_await sessions_.policies.forget(call.session->id, *rule);
  if (!forgotten) co_return problem(500, "failed", forgotten.error().message);
  if (forgotten->is_empty()) {
    co_return problem(404, "no_such_rule",
                      fmt::format("no added rule or answer of this session is {}; a rule of its "
                                  "policy goes with an update or a reload",
                                  describe(*rule)));
  }
  co_return ok(api::RulesForgotten{describe_each(forgotten->allow), describe_each(forgotten->deny),
                                   describe_each(forgotten->answers), forgotten->policy_number});
}

}  // namespace postern

// The routes that show and change a session's policy.
#include "app/config/ceilings.hpp"
#include "app/config/sections.hpp"
#include "app/control/policy_form.hpp"
#include "app/control/replies.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

OwnReply with_policy_tag(OwnReply reply, const std::string& session_id, std::uint64_t number) {
  reply.fields.add("ETag", policy_tag(session_id, number));
  return reply;
}

OwnReply policy_has_changed() {
  return problem(412, "policy_changed",
                 "the session's policy is not the one that If-Match names; read it again");
}

Result<PolicyRevision> read_new_policy(std::string_view body, const Terms& terms) {
  auto parsed = parse_json(body);
  if (!parsed) return pass(parsed);
  if (is_policy_form(*parsed)) return revise_by_form(*parsed, "policy", terms);
  auto given = read_document<api::NewPolicy>(body);
  if (!given) return pass(given);
  auto text = policy_text_of(given->policy, given->policy_source);
  if (!text) return pass(text);
  // As `session update` sends a file.
  const json::value inner = parse_json(without_byte_order_mark(text->text)).value_or(nullptr);
  if (is_policy_form(inner)) return revise_by_form(inner, text->source, terms);
  return PolicyRevision{.text = std::move(*text)};
}

}  // namespace

std::optional<OwnReply> refuse_if_changed(const RequestHead& head,
                                          const SupervisedSession& session) {
  const bool is_numbered = session.policies_sent == session.policies_numbered;
  const auto met =
      meets_if_match(head.fields, is_numbered ? policy_tag(session.id, session.policy_number) : "");
  if (!met) return bad_request(met.error());
  if (!*met) return policy_has_changed();
  return std::nullopt;
}

Task<OwnReply> ControlApi::show_policy(Call call) {
  const api::Policy form = policy_form(sessions_.provisions.terms_of(*call.session));
  co_return with_policy_tag(ok(form), call.session->id, form.number);
}

Task<OwnReply> ControlApi::update_policy(Call call) {
  const RequestHead& head = call.request.head;
  const std::string id = call.session->id;
  const std::string tenant = call.session->tenant;
  auto revision = read_new_policy(call.request.body, sessions_.provisions.terms_of(*call.session));
  if (!revision) co_return bad_request(revision.error());
  api::PolicyUpdated updated{call.session->policy_number, std::move(revision->warnings)};
  if (!revision->text) co_return with_policy_tag(ok(updated), id, updated.policy_number);

  auto read = co_await sessions_.policies.read(std::move(*revision->text), tenant);
  if (!read) co_return bad_request(read.error());
  if (const SupervisedSession* session = sessions_.table.find(id)) {
    if (auto refusal = refuse_if_changed(head, *session)) co_return std::move(*refusal);
  }
  const bool is_conditional = head.fields.count("If-Match") > 0;
  const auto arrival = read->arrival;
  read->spares_added_rules = is_conditional;
  for (auto& warning :
       ceiling_warnings_for(read->settings.allow, sessions_.provisions.config, tenant)) {
    updated.warnings->push_back(std::move(warning));
  }
  const auto number = co_await sessions_.policies.update(id, std::move(*read));
  if (!number) {
    const SupervisedSession* session = sessions_.table.find(id);
    if (is_conditional && session != nullptr &&
        (session->latest_update != arrival || refuse_if_changed(head, *session))) {
      co_return policy_has_changed();
    }
    co_return problem(409, "not_updated", number.error().message);
  }
  questions_.refuse_unattended();
  updated.policy_number = *number;
  co_return with_policy_tag(ok(updated), id, *number);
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

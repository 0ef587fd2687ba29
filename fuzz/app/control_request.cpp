#include "app/control/policy_form.hpp"
#include "app/control/request_parts.hpp"
#include "target.hpp"

namespace postern {
namespace {

void fuzz_list_query(std::string_view input) {
  const auto query = read_query(input, session_list_parameters);
  if (!query) return;
  const auto read = SessionListQuery::read(*query);
  if (!read) return;
  const std::string written = read->to_query();
  ensure(written.find_first_of("<> \r\n") == std::string::npos, "a query fits into `Link`");
  const auto again = SessionListQuery::read(UrlQuery(written));
  ensure(again && *again == *read, "the next page has the same filters");
}

void fuzz_request_fields(std::string_view input) {
  Fields fields;
  fields.add("If-Match", input);
  fields.add("Idempotency-Key", input);
  if (meets_if_match(fields, "\"a.1\"").value_or(false))
    ensure(input.contains("\"a.1\"") || input.contains('*'), "only the tag or * matches");
  if (const auto key = read_idempotency_key(fields))
    ensure(*key && input.contains(**key) && !(*key)->contains('\n'), "a key is one line of it");
}

void fuzz_patch(std::string_view input) {
  const auto patch = SessionPatch::read(input, {{"team", "red"}});
  if (!patch) return;
  ensure(check_session_labels(patch->labels).has_value(), "a patch leaves sound labels");
  const auto again = SessionPatch::read(input, patch->labels);
  ensure(again && again->labels == patch->labels, "a patch can be repeated");
}

void fuzz_policy_form(const json::value& form) {
  const Config config;
  const TenantCredentials::Named no_credentials;
  SupervisedSession session;
  const Terms terms{session, config, no_credentials, session.own_policy};
  const auto revision = revise_by_form(form, "policy", terms);
  if (!revision || !revision->text) return;
  auto own = read_own_policy(*revision->text, config);
  if (!own) return;
  session.own_policy = std::move(*own);
  const json::value shown = to_json(policy_form(terms));
  for (const auto* list : {"allow", "ask", "deny"}) {
    ensure(json_member(shown, list).as_array().size() == json_member(form, list).as_array().size(),
           "each rule of a form is one rule");
  }
  const auto again = revise_by_form(shown, "policy", terms);
  ensure(again && !again->text && again->warnings.empty(), "a form that was shown changes nothing");
}

}  // namespace

void fuzz(std::string_view input) {
  fuzz_list_query(input);
  fuzz_request_fields(input);
  fuzz_patch(input);
  if (const auto body = parse_json(input); body && is_policy_form(*body)) fuzz_policy_form(*body);
}

}  // namespace postern

#include "app/questions/approver.hpp"

#include "app/authoring/shared_hosts.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/answers.hpp"
#include "proxy/session/stated_reason.hpp"

namespace postern {
namespace {

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

// None where it would take in a host on which anyone can have a name, an account or a model.
std::optional<std::string> offered_siblings(const Question& question) {
  if (!question.key.empty() || !question.ask_rule.empty() || is_about_login(question)) return {};
  const auto name = Hostname::parse(question.host);
  const auto wider = name ? siblings_of({Host(*name), false, question.port}) : std::nullopt;
  if (!wider || is_over_public_suffix(*wider) || shared_domain_in(*wider) ||
      multi_tenant_host_in(*wider) || !model_apis_in(*wider).empty()) {
    return {};
  }
  return wider->to_string();
}

}  // namespace

api::Question document_of(const Question& question, std::size_t waiting) {
  return {question.id,
          question.session,
          question.session_id,
          question.host,
          question.port,
          question.method,
          without_stated_reason(question.path),
          question.rule,
          question.ask_rule,
          format_time(question.expires),
          question.actions,
          stated_reason_in(question.path),
          unless_empty(question.key),
          unless_empty(question.program),
          offered_siblings(question),
          !question.method.empty() && !is_about_login(question),
          waiting};
}

bool is_about_login(const Question& question) {
  // A rule names its protocol right after its host.
  const auto rest = split_once(question.rule, ',').second;
  return rest.starts_with(" protocol: postgres") || rest.starts_with(" protocol: ssh");
}

Result<GivenAnswer> understand(const api::Answer& document, const Question& question) {
  const auto answer = from_json<Answer>(to_json(document.answer));
  if (!answer || *answer == Answer::no_approver || *answer == Answer::failed) {
    return fail("the answer must be once, session, always or deny");
  }
  const bool read_only = document.read_only.value_or(false);
  const bool siblings = document.siblings.value_or(false);
  if (*answer != Answer::session && *answer != Answer::always) {
    if (read_only) return fail("only session and always can be read-only");
    if (siblings) return fail("only session and always can cover sibling hosts");
  }
  if (siblings && !offered_siblings(question)) {
    return fail("this question offers no answer for sibling hosts");
  }
  // An approver that judges only the host must not release a secret unawares.
  if (*answer != Answer::deny && document.key.value_or("") != question.key) {
    if (question.key.empty()) return fail("the question is about no key");
    return fail("a yes would send a secret, so it must name the key {}", question.key);
  }
  return GivenAnswer{*answer, read_only, siblings};
}

}  // namespace postern

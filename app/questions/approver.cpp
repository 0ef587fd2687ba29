#include "app/questions/approver.hpp"

#include "proxy/core/text.hpp"
#include "proxy/session/stated_reason.hpp"

namespace postern {

api::Question document_of(const Question& question) {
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
          question.key.empty() ? std::nullopt : std::optional(question.key)};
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
  if (read_only && *answer != Answer::session && *answer != Answer::always) {
    return fail("only session and always can be read-only");
  }
  // An approver that judges only the host must not release a secret unawares.
  if (*answer != Answer::deny && document.key.value_or("") != question.key) {
    if (question.key.empty()) return fail("the question is about no key");
    return fail("a yes would send a secret, so it must name the key {}", question.key);
  }
  return GivenAnswer{*answer, read_only};
}

}  // namespace postern

// The form in which the API shows a policy, and takes it back. It mixes the session's own policy
// with the config's and with added rules, and taking it back keeps those apart.
#pragma once

#include "app/api/documents.hpp"
#include "app/sessions/terms.hpp"

namespace postern {

api::Policy policy_form(const Terms& terms);
bool is_policy_form(const json::value& document);

struct PolicyRevision {
  std::optional<PolicyText> text;  // none: the session has that policy already
  std::vector<std::string> warnings;
};

// The policy of its own that the session needs in order to show this form.
Result<PolicyRevision> revise_by_form(json::value form, std::string source, const Terms& terms);

}  // namespace postern

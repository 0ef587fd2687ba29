#include "app/control/session_template.hpp"

#include <set>

#include "app/state/stored_format.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::uint64_t export_format_version = 1;
constexpr std::size_t longest_placeholder = 1024;

// A short or a common one would be replaced in requests that never meant it.
Result<> check_placeholders(const std::map<std::string, std::string>& placeholders) {
  constexpr std::string_view mark = "postern_placeholder_";
  constexpr std::size_t random_length = 32;
  std::set<std::string_view> seen;
  for (const auto& [name, text] : placeholders) {
    const auto at = text.rfind(mark);
    if (at == std::string::npos || text.size() < at + mark.size() + random_length ||
        text.size() > longest_placeholder || percent_encode(text) != text ||
        !seen.insert(text).second) {
      return fail("the placeholder of '{}' is not one that Postern made", printable(name, 80));
    }
  }
  return {};
}

}  // namespace

Task<Result<api::SessionExport>> export_session(Sessions& sessions, std::string id) {
  const ListNames message{id};
  auto names = co_await sessions.proxy.call(message);
  if (!names) co_return pass(names);
  const SupervisedSession* session = sessions.table.find(id);
  if (session == nullptr) co_return fail("that session has ended");
  api::SessionExport document{.version = export_format_version,
                              .name = session->name,
                              .labels = session->labels,
                              .added_allow = written_rules(session->added_allow),
                              .added_deny = written_rules(session->added_deny),
                              .placeholders = session->credentials.placeholders,
                              .names = std::move(*names),
                              .credential_history = session->credentials.history,
                              .synthetic = session->synthetic};
  if (!session->tenant.empty()) document.tenant = session->tenant;
  if (session->own_policy) document.policy = session->own_policy->written;
  co_return document;
}

Result<> inherit_from(const json::value& exported, SessionRequest& request,
                      std::optional<PolicyText>& policy) {
  if (auto known = check_version(exported, export_format_version); !known) return known;
  auto document = from_json<api::SessionExport>(exported);
  if (!document) return pass(document);
  if (auto checked = check_placeholders(document->placeholders); !checked) return checked;
  if (document->names.size() > limits::listed_synthetic_names) return fail("it has too many names");
  request.details["template"] = printable(document->name, 128);
  request.inherited.placeholders = std::move(document->placeholders);
  request.inherited.names = std::move(document->names);
  request.inherited.synthetic = document->synthetic.value_or(SyntheticRange());
  if (request.tenant.empty()) request.tenant = document->tenant.value_or("");
  if (request.tenant == document->tenant.value_or("")) request.labels.merge(document->labels);
  auto history = document->credential_history.value_or(CredentialHistory());
  if (!guards_fit(history.guards)) return fail("it guards too many hosts");
  // A clone has leases of its own, like any session that starts after a revocation.
  for (auto& [name, marks] : history.marks) marks.revoked = false;
  if (request.tenant != document->tenant) history.marks.clear();
  request.inherited.credential_history = std::move(history);
  auto deny = read_written_rules(document->added_deny, AddedAs::deny);
  if (!deny) return pass(deny);
  request.inherited.added_deny = std::move(*deny);
  if (policy) return {};

  auto allow = read_written_rules(document->added_allow, AddedAs::allow);
  if (!allow) return pass(allow);
  policy = std::move(document->policy);
  request.inherited.added_allow = std::move(*allow);
  return {};
}

}  // namespace postern

#include <algorithm>

#include "app/api/tenant_documents.hpp"
#include "app/config/ceilings.hpp"
#include "app/control/replies.hpp"
#include "app/state/saved_answers.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct TenantPath {
  std::string tenant;
  std::string credential;  // empty in a route that names none
};

// From `/v1/tenants/TENANT[/credentials[/NAME]]`. A plain name needs no escapes.
Result<TenantPath> read_tenant_path(const ApiRequest& request) {
  const auto parts = split(request.head.path(), '/');
  TenantPath path{std::string(parts.at(3))};
  if (auto checked = check_plain_name("a tenant's name", path.tenant, "._-"); !checked)
    return pass(checked);
  if (parts.size() < 6) return path;
  path.credential = parts.at(5);
  if (auto checked = check_plain_name("a credential's name", path.credential, "._-"); !checked)
    return pass(checked);
  return path;
}

api::TenantCredential tenant_credential_document(const CredentialConfig& credential) {
  return {credential.scope.name, credential.source.type, describe_each(credential.scope.hosts),
          credential.env};
}

using KnownTenants = std::map<std::string, api::Tenant>;

// Nothing registers a tenant: it is there while something names it.
Result<KnownTenants> known_tenants(const Sessions& all, const std::vector<SavedAnswer>& answers) {
  auto stored = all.provisions.tenants.stored_tenants();
  if (!stored) return pass(stored);
  KnownTenants tenants;
  for (const auto& name : *stored) tenants[name];
  all.table.visit_after("", [&](const SupervisedSession& session, const Error* /*failure*/) {
    ++tenants[session.tenant].sessions;
    return true;
  });
  for (const auto& answer : answers)
    ++tenants[std::string(tenant_of_scope(answer.scope))].saved_answers;
  const Config& config = all.provisions.config;
  for (const auto& entry : config.shared_credentials) tenants[entry.first].configured = true;
  for (const auto& [file, ceilings] : config.tenant_ceilings) {
    for (const auto& entry : ceilings) tenants[entry.first].configured = true;
  }
  tenants.erase("");
  tenants.erase("*");
  for (auto& [name, tenant] : tenants) {
    tenant.name = name;
    for (const auto& entry : all.provisions.tenants.of(name))
      tenant.credentials.push_back(entry.first);
  }
  return tenants;
}

Task<Result<>> end_for_tenant(Sessions& all, api::EndedSession session,
                              api::TenantDeleted& deleted) {
  const auto summary = co_await all.ending.end(session.id);
  if (!summary) co_return std::unexpected(summary.error());
  session.usage = usage_document(summary->usage);
  deleted.sessions.push_back(std::move(session));
  co_return {};
}

Task<Result<>> end_sessions_of(Sessions& all, const std::string& tenant,
                               api::TenantDeleted& deleted) {
  std::vector<Task<Result<>>> endings;
  all.table.visit_after("", [&](const SupervisedSession& session, const Error* /*failure*/) {
    if (session.tenant == tenant)
      endings.push_back(end_for_tenant(all, {session.id, session.name}, deleted));
    return true;
  });
  return all_at_once(std::move(endings));
}

// One by one, as a session that has just been made must lose them without gaining the config's.
Task<Result<>> remove_credentials_of(Sessions& all, const std::string& tenant,
                                     api::TenantDeleted& deleted) {
  while (!all.provisions.tenants.of(tenant).empty()) {
    std::string name = all.provisions.tenants.of(tenant).begin()->first;
    auto removed = co_await all.credentials.remove(tenant, name);
    if (!removed) co_return removed;
    deleted.credentials.push_back(std::move(name));
  }
  co_return all.provisions.tenants.remove_all(tenant);
}

Task<Result<>> forget_answers_of(Sessions& all, const std::string& tenant,
                                 api::TenantDeleted& deleted) {
  auto forgotten = forget_answers(all.state, [&](const SavedAnswer& answer) {
    return tenant_of_scope(answer.scope) == tenant;
  });
  if (!forgotten) co_return pass(forgotten);
  deleted.saved_answers = forgotten->size();
  co_return co_await all.policies.reload_saved_answers();
}

}  // namespace

Task<OwnReply> ControlApi::list_tenants(Call /*call*/) {
  if (mode_ != "serve") co_return problem(409, "not_a_daemon", "only 'postern serve' has tenants");
  const auto answers = read_saved_answers(sessions_.state);
  if (!answers) co_return problem(500, "failed", answers.error().message);
  auto tenants = known_tenants(sessions_, *answers);
  if (!tenants) co_return problem(500, "failed", tenants.error().message);
  json::array documents;
  for (const auto& [name, tenant] : *tenants) documents.push_back(to_json(tenant));
  co_return json_reply(documents);
}

Task<OwnReply> ControlApi::delete_tenant(Call call) {
  if (mode_ != "serve") co_return problem(409, "not_a_daemon", "only 'postern serve' has tenants");
  const auto path = read_tenant_path(call.request);
  if (!path) co_return bad_request(path.error());
  const std::string& name = path->tenant;
  const auto ends_sessions = read_switch(call.query, "end_sessions");
  if (!ends_sessions) co_return bad_request(ends_sessions.error());
  // A damaged file of answers must not keep the rest from going.
  const auto answers = read_saved_answers(sessions_.state);
  auto tenants = known_tenants(sessions_, answers.value_or(std::vector<SavedAnswer>()));
  if (!tenants) co_return problem(500, "failed", tenants.error().message);
  if (answers && !tenants->contains(name))
    co_return problem(404, "no_such_tenant", "there is no tenant " + name);
  if (const auto count = (*tenants)[name].sessions; count > 0 && !*ends_sessions) {
    co_return problem(409, "tenant_in_use",
                      fmt::format("the tenant {} has sessions ({}); end them first, or add "
                                  "?end_sessions=true (--end-sessions)",
                                  name, count));
  }
  using Step = Task<Result<>> (*)(Sessions&, const std::string&, api::TenantDeleted&);
  std::vector<Step> steps{remove_credentials_of, forget_answers_of};
  // Again at the end, for those that were still being made.
  if (*ends_sessions) steps = {end_sessions_of, steps[0], steps[1], end_sessions_of};
  api::TenantDeleted deleted;
  Result<> done;
  for (const Step step : steps) {
    auto outcome = co_await step(sessions_, name, deleted);
    if (done) done = std::move(outcome);
  }
  if (!done) {
    co_return problem(500, "failed",
                      fmt::format("{} is deleted only in part: {}", name, done.error().message));
  }
  std::ranges::sort(deleted.sessions, {}, &api::EndedSession::id);
  co_return ok(deleted);
}

Task<OwnReply> ControlApi::list_tenant_credentials(Call call) {
  const auto path = read_tenant_path(call.request);
  if (!path) co_return bad_request(path.error());
  std::vector<api::TenantCredential> documents;
  for (const auto& [name, credential] : sessions_.provisions.tenants.of(path->tenant)) {
    documents.push_back(tenant_credential_document(credential));
  }
  co_return ok(documents);
}

Task<OwnReply> ControlApi::put_tenant_credential(Call call) {
  if (mode_ != "serve") co_return problem(409, "not_a_daemon", "only 'postern serve' has tenants");
  const auto path = read_tenant_path(call.request);
  if (!path) co_return bad_request(path.error());
  const auto definition = parse_json(call.request.body);
  if (!definition) co_return bad_request(definition.error());
  const auto credential = read_tenant_credential(path->credential, *definition);
  if (!credential) co_return bad_request(credential.error());
  const auto within = check_issuers(credential->source, sessions_.provisions.config, path->tenant);
  if (!within) co_return bad_request(within.error());
  const auto done = co_await sessions_.credentials.put(path->tenant, path->credential, *definition);
  if (!done) co_return problem(500, "failed", done.error().message);
  co_return ok(tenant_credential_document(*credential));
}

Task<OwnReply> ControlApi::remove_tenant_credential(Call call) {
  const auto path = read_tenant_path(call.request);
  if (!path) co_return bad_request(path.error());
  if (!sessions_.provisions.tenants.of(path->tenant).contains(path->credential)) {
    co_return problem(404, "no_such_credential",
                      fmt::format("{} has no credential {}", path->tenant, path->credential));
  }
  const auto done = co_await sessions_.credentials.remove(path->tenant, path->credential);
  if (!done) co_return problem(500, "failed", done.error().message);
  co_return ok(Done{});
}

}  // namespace postern

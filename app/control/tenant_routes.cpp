#include "app/config/ceilings.hpp"
#include "app/control/replies.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct TenantPath {
  std::string tenant;
  std::string credential;  // empty in the route that lists them
};

// From `/v1/tenants/TENANT/credentials[/NAME]`. A plain name needs no escapes.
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

}  // namespace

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

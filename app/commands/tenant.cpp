// `postern tenant`: lists and deletes the daemon's tenants.
#include "app/api/tenant_documents.hpp"
#include "app/commands/reach.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// A tenant may have thousands of sessions to end.
constexpr std::chrono::minutes tenant_deletion_patience{5};

struct TenantOptions {
  std::string name;
  bool ends_sessions = false;
  bool as_json = false;
};

Task<int> tenant_list(const StateDirectory& state, const TenantOptions& options) {
  const auto daemon = co_await find_daemon(state);
  if (!daemon) co_return report(daemon.error(), exit_failure);
  const auto tenants = co_await daemon->get<std::vector<api::Tenant>>("/v1/tenants");
  if (!tenants) co_return report(tenants.error());
  if (options.as_json) co_return print_json(to_json(*tenants));
  if (tenants->empty()) co_return report(0, "there are no tenants");
  Table rows{{"NAME", "SESSIONS", "CREDENTIALS", "ANSWERS", "IN CONFIG"}};
  for (const auto& tenant : *tenants) {
    rows.push_back({printable(tenant.name), std::to_string(tenant.sessions),
                    std::to_string(tenant.credentials.size()), std::to_string(tenant.saved_answers),
                    tenant.configured ? "yes" : "no"});
  }
  co_return print_output(format_table(rows));
}

Task<int> tenant_delete(const StateDirectory& state, const TenantOptions& options) {
  auto daemon = co_await find_daemon(state);
  if (!daemon) co_return report(daemon.error(), exit_failure);
  daemon->wait_for_replies(tenant_deletion_patience);
  std::string route = fmt::format("/v1/tenants/{}?end_sessions={}", percent_encode(options.name),
                                  options.ends_sessions);
  const auto deleted = co_await daemon->remove<api::TenantDeleted>(std::move(route));
  if (!deleted) co_return report(deleted.error());
  if (options.as_json) co_return print_json(to_json(*deleted));
  co_return print_output(fmt::format(
      "{}: deleted (sessions: {}, credentials: {}, saved answers: {})\n", printable(options.name),
      deleted->sessions.size(), deleted->credentials.size(), deleted->saved_answers));
}

}  // namespace

void add_tenant_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<TenantOptions>();
  Command tenant = parent.subcommand("tenant", "List and delete the daemon's tenants");
  Command listing = tenant.subcommand("list", "List the tenants, and what each has");
  listing.flag("--json", options->as_json, "Print JSON");
  act_on_state(listing, common, options, tenant_list);

  Command deleting = tenant.subcommand("delete", "Remove a tenant's credentials and saved answers");
  deleting.argument("NAME", options->name, "The tenant's name");
  deleting.flag("--end-sessions", options->ends_sessions, "End its sessions, instead of refusing");
  deleting.flag("--json", options->as_json, "Print JSON");
  act_on_state(deleting, common, options, tenant_delete);
}

}  // namespace postern

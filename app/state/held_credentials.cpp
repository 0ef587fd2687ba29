#include "app/state/held_credentials.hpp"

#include <algorithm>
#include <set>

namespace postern {
namespace {

// A tenant can replace its credentials without end. Each guard costs every request a look, and all
// must fit into one message beside the session's rules.
constexpr std::size_t most_host_guards = 4096;
constexpr std::size_t most_guarded_hosts = 32768;
constexpr std::size_t most_host_guard_bytes = std::size_t{16} << 20U;

// A client certificate and an SSH key keep no other key off their hosts.
bool keeps_keys_off(const CredentialScope& scope) {
  return !scope.login || scope.login == Login::postgres;
}

HostGuard host_guard_of(const CredentialScope& scope) {
  HostGuard guard{scope.name,          {},        scope.header, scope.query, scope.allow_foreign,
                  scope.foreign_names, scope.slot};
  if (!keeps_keys_off(scope)) guard.login = scope.login;
  for (const Rule& rule : scope.hosts) guard.hosts.push_back(rule.host);
  return guard;
}

CredentialScope scope_of_guard(const HostGuard& guard) {
  CredentialScope scope{.name = guard.credential,
                        .header = guard.header,
                        .query = guard.query,
                        .allow_foreign = guard.allow_foreign,
                        .foreign_names = guard.foreign_names,
                        .login = guard.login,
                        .slot = guard.slot};
  const auto protocol = guard.login == Login::ssh ? Protocol::ssh : Protocol::http;
  for (const HostPattern& host : guard.hosts) scope.hosts.push_back({host, protocol});
  return scope;
}

}  // namespace

bool guards_fit(const std::vector<HostGuard>& guards) {
  std::size_t hosts = 0;
  std::size_t bytes = 0;
  for (const HostGuard& guard : guards) {
    hosts += guard.hosts.size();
    bytes += guard.header.size() + guard.query.value_or("").size();
    if (guard.slot) bytes += guard.slot->name.size();
    for (const auto& name : guard.foreign_names) bytes += name.size() + sizeof "\"\",";
  }
  return guards.size() <= most_host_guards && hosts <= most_guarded_hosts &&
         bytes <= most_host_guard_bytes;
}

CredentialMarks HeldCredentials::marks_of(const std::string& name) const {
  const auto found = history.marks.find(name);
  return found == history.marks.end() ? CredentialMarks() : found->second;
}

std::map<std::string, std::string> HeldCredentials::enabled_placeholders() const {
  std::map<std::string, std::string> chosen;
  for (const auto& [name, scope] : enabled) chosen[name] = placeholders.at(name);
  return chosen;
}

Result<> HeldCredentials::enable(const CredentialScope& scope, const std::string& placeholder) {
  HostGuard latest = host_guard_of(scope);
  const bool is_new = std::erase(history.guards, latest) == 0;
  history.guards.push_back(std::move(latest));
  if (is_new && !guards_fit(history.guards)) {
    history.guards.pop_back();
    return fail("it has had credentials for more hosts than it can go on guarding");
  }
  enabled.insert_or_assign(scope.name, scope);
  placeholders.try_emplace(scope.name, placeholder);
  return {};
}

void HeldCredentials::guard(const CredentialScope& scope) {
  HostGuard added = host_guard_of(scope);
  if (std::ranges::find(history.guards, added) != history.guards.end()) return;
  history.guards.insert(history.guards.begin(), std::move(added));
}

std::vector<SessionCredential> HeldCredentials::for_proxy() const {
  std::vector<SessionCredential> credentials;
  std::set<std::string> placed;  // whose placeholder an entry has
  for (const auto& [name, scope] : enabled) {
    const bool revoked = marks_of(name).revoked;
    credentials.push_back({scope, placeholders.at(name),
                           revoked ? CredentialStanding::revoked : CredentialStanding::lent});
    placed.insert(name);
  }
  for (auto earlier = history.guards.rbegin(); earlier != history.guards.rend(); ++earlier) {
    HostGuard kept = *earlier;
    if (const auto current = enabled.find(kept.credential); current != enabled.end()) {
      const HostGuard latest = host_guard_of(current->second);
      if (kept == latest) continue;
      // `foreign: allow` is given on purpose.
      std::erase_if(kept.hosts, [&latest](const HostPattern& host) {
        return latest.allow_foreign && !latest.login && std::ranges::count(latest.hosts, host) > 0;
      });
    }
    const bool has_placeholder =
        placeholders.contains(kept.credential) && placed.insert(kept.credential).second;
    credentials.push_back({scope_of_guard(kept),
                           has_placeholder ? placeholders.at(kept.credential) : "",
                           CredentialStanding::absent});
  }
  return credentials;
}

}  // namespace postern

#include "app/run/uncaptured_names.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/dial/system_files.hpp"
#include "proxy/policy/names/own_names.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {
namespace {

std::vector<Hostname> names_on_loopback_lines(const ResolverFiles& files) {
  std::vector<Hostname> names;
  for (const auto line : split(files.hosts, '\n')) {
    if (!line.starts_with("127.") && !line.starts_with("::1 ")) continue;
    for (const auto word : split(line, ' ')) {
      if (names.size() == limits::uncaptured_names) return names;
      if (auto name = Hostname::parse(word); name && word != "localhost") add_once(names, *name);
    }
  }
  return names;
}

// `no_proxy` covers all below a name, so a machine called `dev` would lose that whole domain.
bool has_others_below(const Hostname& name, const PolicySettings& policy) {
  return spans_public_suffix({Host(name), true}) ||
         std::ranges::any_of(policy.allow, [&name](const Rule& rule) {
           const auto covered = (rule.host.wildcard ? "." : "") + rule.host.host.to_string();
           return covered.ends_with("." + name.to_string());
         });
}

}  // namespace

UncapturedNames::UncapturedNames(const Config& config) {
  const auto files = read_resolver_files().value_or(ResolverFiles());
  const Policy policy(config.policy, {});
  for (const Hostname& name : names_on_loopback_lines(files)) {
    const auto addresses = own_addresses(name, files, config.network, policy);
    for (const IpAddress& address : addresses) {
      hosts_lines_ += fmt::format("{} {}\n", address.to_string(), name.to_string());
    }
    if (!addresses.empty() && !has_others_below(name, config.policy)) {
      direct_ += "," + name.to_string();
    }
  }
}

void UncapturedNames::add_to_no_proxy(Environment& proxy_variables) const {
  for (const char* variable : {"no_proxy", "NO_PROXY"}) proxy_variables[variable] += direct_;
}

}  // namespace postern

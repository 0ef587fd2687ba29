#include "app/authoring/review.hpp"

#include <algorithm>
#include <set>

#include "app/authoring/shared_hosts.hpp"
#include "broker/source_schema.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"
#include "proxy/policy/policy.hpp"
#include "proxy/policy/rule_index.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {
namespace {

// Whether a wildcard stands where a path names its owner, or before that.
bool path_has_any_owner(std::string_view path) {
  const auto star = path.find('*');
  for (const std::string_view before_owner :
       {"/repos/", "/repositories/", "/2.0/repositories/", "/api/v1/repos/", "/api/v4/projects/",
        "/v2/", "/upload/"}) {
    if (star != std::string_view::npos && before_owner.starts_with(path.substr(0, star))) {
      return true;
    }
  }
  return path.ends_with("/graphql");
}

bool writes_to_any_account(const Rule& rule) {
  if (!lets_data_out(rule)) return false;
  if (!rule.actions) {
    return rule.paths.empty() || std::ranges::any_of(rule.paths, path_has_any_owner);
  }
  const ActionScope& scope = *rule.actions;
  // A mutation's or a tool's arguments name the account, and no rule reads those.
  if (scope.language != Language::git) return true;
  return scope.repos.empty() ||
         std::ranges::any_of(scope.repos, [](const auto& name) { return name.starts_with('*'); });
}

std::string lifetime_of_credential(const CredentialConfig& credential) {
  auto text = credential.ttl
                  ? fmt::format("for {} from its first use", duration_in_words(*credential.ttl))
                  : "for the whole session";
  if (credential.max_uses) text += fmt::format(", at most {} times", *credential.max_uses);
  return fmt::format("{}; {}", text, lifetime_of_value(credential.source));
}

class PolicyReview {
 public:
  explicit PolicyReview(const Config& config)
      : config_(config),
        settings_(config.policy),
        scopes_(enabled_scopes(config, config.policy)),
        policy_(settings_, scopes_) {
    denials_.add(settings_.deny, RuleList::deny);
    for (const SharedRules& shared : settings_.shared) {
      if (shared->list() == RuleList::deny) denials_.include(*shared.set);
    }
  }

  std::vector<ReviewFinding> findings() {
    if (settings_.unlisted == Unlisted::learn) {
      findings_.push_back({"learning", "unlisted",
                           "`learn` lets anything out to every public host; use it for a trusted "
                           "run, then `postern learn`"});
    }
    for (const Rule& rule : settings_.allow) {
      if (is_cancelled(rule, RuleList::allow) || is_futile(rule)) continue;
      review_sharing(rule);
      review_tunnel(rule);
      review_model_apis(rule);
    }
    for (const Rule& rule : settings_.ask) {
      if (is_cancelled(rule, RuleList::ask)) {
        add("never_matches", rule, "never asks, because its whole host is denied; remove it");
      } else if (!is_futile(rule)) {
        review_tunnel(rule);
      }
    }
    for (const auto& scope : scopes_) review_credential(scope);
    return std::move(findings_);
  }

  PolicySummary summary() const {
    PolicySummary summary;
    std::set<std::string> listed;
    const auto list = [&](std::vector<std::string>& hosts, RuleList kind, const auto& wanted) {
      for (const Rule& rule : kind == RuleList::ask ? settings_.ask : settings_.allow) {
        if (!wanted(rule) || is_cancelled(rule, kind)) continue;
        if (listed.insert(rule.host.to_string()).second) hosts.push_back(rule.host.to_string());
      }
    };
    const auto any = [](const Rule& /*rule*/) { return true; };
    list(summary.tunnels, RuleList::allow, [this](const Rule& rule) { return is_tunnel(rule); });
    list(summary.writable, RuleList::allow, lets_data_out);
    list(summary.readable, RuleList::allow, any);
    listed.clear();
    list(summary.asked, RuleList::ask, any);
    for (const auto& scope : scopes_) {
      ReachableCredential credential{
          .name = scope.name,
          .lifetime = lifetime_of_credential(config_.credentials.at(scope.name))};
      for (const Rule& host : scope.hosts) {
        const bool open = settings_.unlisted != Unlisted::deny || is_named(host);
        if (open && !is_cancelled(host, RuleList::allow)) {
          credential.hosts.push_back(host.host.to_string());
        }
      }
      summary.credentials.push_back(std::move(credential));
    }
    return summary;
  }

 private:
  void add(std::string code, const Rule& rule, std::string_view message) {
    findings_.push_back(
        {std::move(code), rule.source, fmt::format("{} {}", describe(rule), message)});
  }

  // Whether deny rules cover all of its hosts and ports.
  bool is_cancelled(const Rule& rule, RuleList list) const {
    const auto denials = denials_.find(rule.host.host, rule.host.wildcard);
    const auto is_denied = [&denials](PortRange left) {
      // Several may cover a range between them.
      while (true) {
        std::uint16_t reached = 0;
        for (const IndexedRule* deny : denials) {
          const auto ports = is_request_rule(*deny->rule) ? std::nullopt : deny->ports_among(left);
          if (ports && ports->first == left.first) reached = std::max(reached, ports->last);
        }
        if (reached == 0 || reached == left.last) return reached != 0;
        left.first = ++reached;
      }
    };
    if (list == RuleList::ask && !rule.host.port) return is_denied(every_port);
    return std::ranges::all_of(allowed_ports(rule.host), is_denied);
  }

  // Reports a rule that no request can get through, and says whether this is one.
  bool is_futile(const Rule& rule) {
    const auto name = rule.host.wildcard ? "" : rule.host.host.to_string();
    if (name == "postern.internal") {
      add("never_matches", rule, "never matches, because Postern answers that name itself");
    } else if (rule.methods.size() == 1 && is_among(rule.methods, "CONNECT")) {
      add("never_matches", rule, "never matches: for a tunnel, write `protocol: tls` or `tcp`");
    } else if (rule.actions && rule.actions->language == Language::mcp && !rule.methods.empty() &&
               !is_among(rule.methods, "POST") && !rule.actions->names.empty()) {
      add("never_matches", rule, "matches no call, because those are POSTs; remove `methods`");
    } else if (const auto address = closed_address(rule, name)) {
      add("never_matches", rule,
          fmt::format(
              "reaches nothing, because {0} is not public; allow it with `addresses: [{0}]`",
              address->to_string()));
    } else {
      return false;
    }
    return true;
  }

  // For a name whose addresses are known without a look-up, and all closed.
  std::optional<IpAddress> closed_address(const Rule& rule, const std::string& name) const {
    std::vector<IpAddress> addresses;
    if (const auto fixed = config_.network.hosts.find(name); fixed != config_.network.hosts.end()) {
      addresses = fixed->second;
    } else if (name == "localhost") {
      addresses = {IpAddress::parse("127.0.0.1").value(), IpAddress::parse("::1").value()};
    }
    if (addresses.empty()) return std::nullopt;
    auto opened = config_.network.private_ranges;
    for (const Rule& allow : settings_.allow) {
      if (!covers_names(allow.host, rule.host)) continue;
      opened.insert(opened.end(), allow.addresses.begin(), allow.addresses.end());
    }
    const bool reachable = std::ranges::any_of(addresses, [&opened](const IpAddress& address) {
      return !non_public_kind(address) || std::ranges::any_of(opened, [&](const Cidr& range) {
        return range.contains(address);
      });
    });
    return reachable ? std::nullopt : std::optional(addresses.front());
  }

  void review_sharing(const Rule& rule) {
    // A preset's wildcards lie where only the service has names.
    if (const auto domain = shared_domain_in(rule.host);
        domain && !rule.source.starts_with(preset_source_prefix)) {
      add("shared_wildcard", rule,
          fmt::format("may cover strangers' names, since anyone can get one under {}; list those "
                      "you need",
                      *domain));
    }
    const auto host = multi_tenant_host_in(rule.host);
    if (host && writes_to_any_account(rule)) {
      add("shared_host_writable", rule,
          fmt::format("can write to anybody's account on {}; allow only GET and HEAD, or name "
                      "what is yours in `paths` or `git`",
                      *host));
    }
  }

  bool is_tunnel(const Rule& rule) const {
    if (!postern::is_tunnel(rule.protocol)) return false;
    if (rule.host.wildcard) return true;
    for (const PortRange ports : allowed_ports(rule.host)) {
      for (unsigned port = ports.first; port <= ports.last; ++port) {
        const Destination destination{rule.host.host, static_cast<std::uint16_t>(port)};
        if (!std::holds_alternative<Inspect>(policy_.decide({destination}, Answers()))) return true;
      }
    }
    return false;
  }

  void review_tunnel(const Rule& rule) {
    if (!is_tunnel(rule)) return;
    add("uninspected_tunnel", rule,
        "is not inspected: anything can leave through it, and fronting inside it goes unseen");
  }

  void review_model_apis(const Rule& rule) {
    if (!lets_data_out(rule)) return;
    for (const HostPattern& api : model_apis_in(rule.host)) {
      const auto pins = [&api](const CredentialScope& scope) {
        return !scope.allow_foreign && std::ranges::any_of(scope.hosts, [&api](const Rule& host) {
          return covers_names(host.host, api);
        });
      };
      if (std::ranges::any_of(scopes_, pins) || is_cancelled({api}, RuleList::allow)) continue;
      if (!unpinned_.insert(api.to_string()).second) continue;
      add("unpinned_model_api", rule,
          fmt::format("takes anybody's key, so files can go to a stranger's account on {}; enable "
                      "a credential for that host",
                      api.to_string()));
    }
  }

  // Whether an allow or an ask rule leads to some of a credential's host.
  bool is_named(const Rule& host) const {
    const auto ports = allowed_ports(host.host);
    const auto allows_it = [&](const Rule& rule) {
      const auto own = allowed_ports(rule.host);
      return shares_names(rule.host, host.host) &&
             std::ranges::find_first_of(own, ports, &PortRange::contains) != own.end();
    };
    const auto asks = [&](const Rule& rule) {
      return rule.host.port ? allows_it(rule) : shares_names(rule.host, host.host);
    };
    return std::ranges::any_of(settings_.allow, allows_it) ||
           std::ranges::any_of(settings_.ask, asks);
  }

  void review_credential(const CredentialScope& scope) {
    const auto is_allowed = [this](const Rule& host) {
      return is_named(host) && !is_cancelled(host, RuleList::allow);
    };
    const bool has_a_use = std::ranges::any_of(scope.hosts, is_allowed);
    for (const Rule& host : scope.hosts) {
      // A preset's credential also covers the hosts of the presets that build on it.
      if (is_allowed(host) || (has_a_use && host.source.starts_with(preset_source_prefix)))
        continue;
      add("credential_host_not_allowed", host,
          fmt::format(
              "is a host of the credential '{}', but is not allowed; allow it, or remove it",
              scope.name));
    }
  }

  const Config& config_;
  const PolicySettings& settings_;
  std::vector<CredentialScope> scopes_;
  Policy policy_;
  RuleIndex denials_;
  std::set<std::string> unpinned_;
  std::vector<ReviewFinding> findings_;
};

}  // namespace

std::vector<ReviewFinding> review_policy(const Config& config) {
  return PolicyReview(config).findings();
}

PolicySummary summarize_policy(const Config& config) {
  return PolicyReview(config).summary();
}

}  // namespace postern

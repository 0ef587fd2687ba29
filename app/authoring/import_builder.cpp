#include "app/authoring/import_builder.hpp"

#include <algorithm>
#include <array>

#include "app/authoring/shared_hosts.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/path.hpp"

namespace postern {
namespace {

std::vector<std::string> imported_write_methods() {
  return {"POST", "PUT", "PATCH", "DELETE", "OPTIONS"};
}

// In an ask or a deny, `*` crosses slashes.
std::string with_crossing_stars(std::string_view path) {
  std::string pattern;
  for (const char c : path) {
    if (c != '*') {
      pattern += c;
    } else if (!pattern.ends_with('*')) {
      pattern += "**";
    }
  }
  return pattern;
}

// An entry covers its subtree, but an allow's glob does not. An ask or a deny also covers `.ext`.
Result<std::vector<std::string>> imported_paths(const ImportEntry& entry) {
  const bool is_allow = entry.list == RuleList::allow;
  std::string path = is_allow ? entry.path : with_crossing_stars(entry.path);
  if (!path.starts_with('/')) path.insert(0, "/");
  if (path == "/") return std::vector<std::string>();
  if (path.find_first_of("[]{}%\\") != std::string::npos) {
    return fail("Postern may read a bracket, brace or escape in its path differently");
  }
  std::vector<std::string> patterns;
  if (path.ends_with("**") || (is_allow && path.contains('*'))) {
    patterns = {path};
  } else if (is_allow && path.ends_with('/')) {
    patterns = {path + "**"};
  } else {
    if (path.ends_with('/')) path.pop_back();
    patterns = {path, path + "/**"};
    if (!is_allow) patterns.push_back(path + ".**");
  }
  for (const auto& pattern : patterns) {
    if (auto valid = check_path_pattern(pattern); !valid) return pass(valid);
  }
  return patterns;
}

void drop_imported_repeats(std::vector<Rule>& rules) {
  std::vector<Rule> distinct;
  for (Rule& rule : rules) add_once(distinct, std::move(rule));
  rules = std::move(distinct);
}

}  // namespace

bool is_top_level(std::string_view name) {
  const auto parsed = HostPattern::parse(name);
  return parsed && parsed->host.name() != nullptr && !parsed->host.to_string().contains('.');
}

void ImportBuilder::add(const ImportEntry& entry) {
  const auto shown = fmt::format("{} '{}'", entry.origin, printable(entry.host + entry.path, 200));
  if (entry.list == RuleList::allow) {
    add_allow(entry, shown);
  } else {
    add_guard(entry, shown);
  }
}

void ImportBuilder::add_allow(const ImportEntry& entry, const std::string& shown) {
  const auto host = HostPattern::parse(entry.host);
  if (!host) return left_out(fmt::format("{}: {}", shown, host.error().message));
  if (host->has_port_range()) return left_out(shown + ": this format has no ranges of ports");
  if (host->wildcard && is_top_level(host->host.to_string())) {
    return left_out(shown + ": it is a whole top-level domain; add it yourself if you mean that");
  }
  const bool narrows = entry.by_access || entry.conditional || !entry.path.empty();
  if (narrows) narrowed_.push_back(*host);
  if (entry.conditional) return left_out(shown + ": Postern has no such conditions");
  auto paths = imported_paths(entry);
  if (!paths) return left_out(fmt::format("{}: {}", shown, paths.error().message));

  Rule rule{.host = *host, .paths = std::move(*paths)};
  if (entry.by_access) rule.methods = {"GET", "HEAD"};
  if (!rule.paths.empty()) changed("an allowed path must match in its letter case");
  if (!host->port) {
    changed("a host with no port is allowed on ports 80 and 443, for HTTP and HTTPS only");
  } else if (host->port != http_port && host->port != https_port) {
    changed(shown + " is allowed for HTTP and HTTPS only; for anything else add `protocol: tcp`");
  }
  if (host->host.to_string() == "localhost") {
    changed(shown + " reaches nothing until you add `addresses: [127.0.0.1]`");
  }
  (narrows ? result_.draft.policy.allow : domains_).push_back(std::move(rule));
}

void ImportBuilder::add_guard(const ImportEntry& entry, const std::string& shown) {
  const bool is_deny = entry.list == RuleList::deny;
  if (is_deny && entry.path.empty() && !entry.by_access && !entry.conditional) {
    if (entry.host == "*") {
      denies_all_ = true;
      return changed(shown + " beats every allow, so nothing is allowed");
    }
    const auto port = entry.host.starts_with("*:")
                          ? parse_integer<std::uint16_t>(std::string_view(entry.host).substr(2))
                          : std::nullopt;
    if (port) {
      closed_ports_.push_back(*port);
      return changed(shown + " has no rule: nothing on that port is allowed, and nobody is asked");
    }
  }
  const auto host = HostPattern::parse(entry.host);
  if (!host) return cannot_restrict(fmt::format("{}: {}", shown, host.error().message));
  Rule rule{*host};
  if (auto paths = imported_paths(entry)) {
    rule.paths = std::move(*paths);
  } else {
    left_out(fmt::format("{}: {}, so it applies to every path", shown, paths.error().message));
  }
  if (entry.conditional) {
    left_out(shown + ": Postern has no such conditions or exceptions, so it always applies");
  }
  if (entry.by_access) {
    rule.methods = imported_write_methods();
    write_guarded_.push_back(*host);
    denies_writes_ = denies_writes_ || is_deny;
  }
  PolicySettings& policy = result_.draft.policy;
  (is_deny ? policy.deny : policy.ask).push_back(std::move(rule));
}

void ImportBuilder::deny_addresses(const std::string& range) {
  constexpr auto always_closed = std::to_array<std::string_view>(
      {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
       "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/4", "240.0.0.0/4", "::1", "fc00::/7",
       "fe80::/10"});
  const auto parsed = Cidr::parse(range);
  if (parsed && std::ranges::any_of(always_closed, [&parsed](std::string_view closed) {
        return Cidr::parse(closed).value().contains(*parsed);
      })) {
    closed_ranges_.push_back(*parsed);
    return;
  }
  cannot_restrict(fmt::format("deniedResolvedAddresses '{}': Postern denies no public range",
                              printable(range, 80)));
}

// There, an entry for some of a host's requests makes all its others a question.
void ImportBuilder::apply_narrowed_hosts() {
  PolicySettings& policy = result_.draft.policy;
  for (const HostPattern& host : narrowed_) {
    changed(
        fmt::format("{} is allowed only as its narrower entries say, and where it has one, "
                    "its other requests are denied, not asked about",
                    host.to_string()));
    std::erase_if(domains_, [&host](const Rule& rule) { return covers_names(host, rule.host); });
  }
  for (const HostPattern& host : narrowed_) {
    const auto covers = [&host](const Rule& rule) { return covers_names(rule.host, host); };
    if (std::ranges::none_of(domains_, covers)) continue;
    policy.ask.push_back({host});
    changed(fmt::format("every request to {} is asked about, since a wildcard allows all of it",
                        host.to_string()));
  }
  policy.allow.insert(policy.allow.begin(), domains_.begin(), domains_.end());
}

void ImportBuilder::apply_closed_ports() {
  auto& allow = result_.draft.policy.allow;
  for (const std::uint16_t port : closed_ports_) {
    for (Rule& rule : allow) {
      if (!rule.host.port && port == http_port) rule.host.port = https_port;
      if (!rule.host.port && port == https_port) rule.host.port = http_port;
    }
    std::erase_if(allow, [port](const Rule& rule) { return rule.host.port == port; });
  }
  std::erase_if(allow, [this](const Rule& rule) {
    const auto* address = rule.host.host.address();
    const auto holds = [address](const Cidr& range) { return range.contains(*address); };
    const bool closed = address != nullptr && std::ranges::any_of(closed_ranges_, holds);
    if (closed) changed(rule.host.to_string() + " is not allowed, since its address is denied");
    return denies_all_ || closed;
  });
}

// No rule can name every method but GET and HEAD, so the unusual ones must not be allowed.
void ImportBuilder::apply_write_guards() {
  for (Rule& rule : result_.draft.policy.allow) {
    const auto overlaps = [&rule](const HostPattern& host) {
      return shares_names(host, rule.host);
    };
    if (!rule.methods.empty() || std::ranges::none_of(write_guarded_, overlaps)) continue;
    rule.methods = imported_write_methods();
    rule.methods.insert(rule.methods.begin(), {"GET", "HEAD"});
  }
}

// A yes under an ask rule needs no allow rule, so it must cover only hosts that have one.
void ImportBuilder::confine_questions() {
  PolicySettings& policy = result_.draft.policy;
  std::vector<Rule> confined;
  for (const Rule& ask : policy.ask) {
    const auto before = confined.size();
    for (const Rule& allow : policy.allow) {
      if (!shares_names(ask.host, allow.host)) continue;
      Rule rule = ask;
      if (covers_names(ask.host, allow.host)) rule.host = allow.host;
      for (const auto port : allowed_ports(allow.host)) {
        rule.host.port = port;
        if (ask.host.port.value_or(port).contains(port)) confined.push_back(rule);
      }
    }
    if (confined.size() == before) {
      changed(ask.host.to_string() + " is denied, not asked about, since no rule allows it");
    }
  }
  policy.ask = std::move(confined);
}

Result<ImportedPolicy> ImportBuilder::finish() {
  if (!fatal_.empty()) {
    return fail("any policy would allow more than this file does; rewrite or remove:\n  {}",
                join(fatal_, "\n  "));
  }
  apply_narrowed_hosts();
  apply_closed_ports();
  apply_write_guards();
  PolicySettings& policy = result_.draft.policy;
  const auto has_no_rule = [&policy](const HostPattern& host) {
    return std::ranges::none_of(
        policy.allow, [&host](const Rule& rule) { return covers_names(rule.host, host); });
  };
  if (asks_ && (denies_all_ || denies_writes_ || !closed_ports_.empty() ||
                std::ranges::any_of(write_guarded_, has_no_rule))) {
    changed("unlisted hosts are denied, since an answer could allow what this file denies");
  } else if (asks_) {
    policy.unlisted = Unlisted::ask;
  }
  if (policy.unlisted == Unlisted::deny) confine_questions();
  for (auto* rules : {&policy.allow, &policy.ask, &policy.deny}) drop_imported_repeats(*rules);
  return std::move(result_);
}

}  // namespace postern

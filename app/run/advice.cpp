#include "app/run/advice.hpp"

#include <netinet/in.h>

#include <algorithm>

#include "app/config/presets.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/policy.hpp"
#include "proxy/wire/content/git.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"

namespace postern {
namespace {

Attempt attempt_behind(const Unmet& unmet) {
  return {.destination = unmet.destination,
          .method = unmet.methods.empty() ? "GET" : unmet.methods.back(),
          .path = unmet.path.empty() ? "/" : unmet.path,
          .websocket = unmet.websocket,
          .body = unmet.body};
}

// Nothing for a path that a rule can't name.
std::optional<std::string> advised_path(const Unmet& unmet) {
  if (unmet.path.empty() || mentions_placeholder(unmet.path)) return std::nullopt;
  const std::vector patterns{exact_path_pattern(unmet.path)};
  if (!check_path_pattern(patterns.front()) || !PathReadings(unmet.path).always_matches(patterns)) {
    return std::nullopt;
  }
  return patterns.front();
}

// A clone or a push takes several requests, and only its first was refused.
std::optional<Content> content_behind(const Unmet& unmet) {
  Content content{Language::git, unmet.repository};
  for (const auto& text : unmet.actions) {
    if (auto action = Action::parse(text)) content.actions.push_back(std::move(*action));
  }
  if (unmet.repository.empty() && !unmet.methods.empty()) {
    const auto endpoint = read_git_endpoint(unmet.methods.front(), unmet.path);
    if (endpoint) content.repository = endpoint->repository;
    if (endpoint && content.actions.empty()) content.actions.push_back(endpoint->action);
  }
  if (content.actions.empty()) return std::nullopt;
  content.language = language_of(content.actions.front().verb);
  return content;
}

ActionScope advised_scope(const Content& content) {
  ActionScope scope{content.language};
  if (content.language == Language::git) scope.repos = {content.repository};
  for (Action action : content.actions) {
    if (action.verb == Verb::prepare_push) action = {Verb::push, "refs/heads/**"};
    if (scope_allows(scope, content.repository, action)) continue;
    add_to_scope(scope, exact_scope(content.repository, action));
    // Once `lfs` is written, it must name downloads too.
    if (action.verb == Verb::lfs) add_once(scope.names["lfs"], std::string("download"));
  }
  return scope;
}

// `rule` is the refusal's own suggestion, which is often the whole host.
Rule narrowed_to(const Unmet& unmet, Rule rule) {
  if (unmet.methods.empty() || unmet.by_provider || is_tunnel(rule.protocol) || has_llm(rule)) {
    return rule;
  }
  const auto content = content_behind(unmet);
  if (content && (rule.actions || has_login(rule.protocol) || content->language == Language::git)) {
    if (!rule.actions) rule = {rule.host, rule.protocol, {}, {}, rule.addresses};
    rule.actions = advised_scope(*content);
    return rule;
  }
  if (rule.actions || has_login(rule.protocol) ||
      !std::ranges::all_of(unmet.methods, is_listable_method)) {
    return rule;
  }
  for (const auto& method : unmet.methods) add_once(rule.methods, method);
  if (unmet.websocket) rule.websocket = true;
  if (unmet.body) rule.body = true;
  if (unmet.websocket || unmet.body || !std::ranges::all_of(rule.methods, is_reading_method)) {
    if (const auto path = advised_path(unmet)) rule.paths = {*path};
  } else if (!is_among(rule.methods, "OPTIONS")) {
    rule.methods = {"GET", "HEAD"};
  }
  return rule;
}

// A deny by an answer or by `session deny` is gone in the next run, so no rule may cover one.
std::optional<Rule> kept_clear_of(const std::vector<Unmet>& denied, const Unmet& unmet, Rule rule) {
  const auto covers = [&rule](const Unmet& other) { return allows(rule, attempt_behind(other)); };
  const auto elsewhere = [&](const Unmet& other) {
    return covers(other) && other.destination != unmet.destination;
  };
  if (std::ranges::any_of(denied, elsewhere)) {
    rule.host = HostPattern::parse(unmet.destination.to_string()).value_or(rule.host);
  }
  if (const auto path = advised_path(unmet);
      path && rule.protocol == Protocol::http && std::ranges::any_of(denied, covers)) {
    rule.paths = {*path};
  }
  if (std::ranges::any_of(denied, covers)) return std::nullopt;
  return rule;
}

// Joins rules that differ only in their paths or their names, so no method gains a path.
void add_advised(Rule rule, std::vector<Rule>& rules) {
  const auto outline = [](Rule of) {
    if (of.actions) {
      of.actions->names.clear();
    } else if (!of.paths.empty()) {
      of.paths = {""};
    }
    return of;
  };
  const auto same = std::ranges::find(rules, outline(rule), outline);
  if (same == rules.end()) return rules.push_back(std::move(rule));
  for (auto& path : rule.paths) add_once(same->paths, std::move(path));
  if (!rule.actions) return;
  for (const auto& [key, names] : rule.actions->names) {
    for (const auto& name : names) add_once(same->actions.value().names[key], name);
  }
}

// With as many paths as are ever kept there may have been more, so their directory stands for them.
Rule with_paths_summed(Rule rule) {
  if (rule.paths.size() < limits::unmet_paths) return rule;
  std::string_view shared = rule.paths.front();
  for (const auto& path : rule.paths) {
    while (!path.starts_with(shared)) shared.remove_suffix(1);
  }
  rule.paths = {fmt::format("{}/**", shared.substr(0, shared.rfind('/')))};
  return rule;
}

// A package manager goes on from its index to other hosts, which its preset knows. One that brings
// a credential is never the narrowest cure.
class PresetAdvice {
 public:
  explicit PresetAdvice(const std::vector<Unmet>& denied) : denied_(denied) {}

  std::optional<std::string> preset_for(const Unmet& unmet) {
    for (const auto& file : preset_files()) {
      // Loading `npm` or `apt` runs that program.
      const auto host = unmet.destination.host.to_string();
      const bool could_fit = file.name == "npm"   ? host == "registry.npmjs.org"
                             : file.name == "apt" ? unmet.path.contains("/dists/")
                                                  : file.text.contains(host);
      if (!could_fit) continue;
      const auto [entry, is_new] = loaded_.try_emplace(file.name);
      if (is_new) entry->second = policy_of(file.name);
      if (entry->second && lets_through(*entry->second, unmet)) return std::string(file.name);
    }
    return std::nullopt;
  }

 private:
  static bool lets_through(const Policy& policy, const Unmet& unmet) {
    return std::holds_alternative<Grant>(policy.decide(attempt_behind(unmet), Answers()));
  }

  std::unique_ptr<Policy> policy_of(std::string_view name) const {
    const auto preset = load_preset(name);
    if (!preset || !preset->credentials.empty()) return nullptr;
    auto policy = std::make_unique<Policy>(
        PolicySettings{.unlisted = Unlisted::deny, .allow = preset->allow, .deny = preset->deny},
        std::vector<CredentialScope>());
    const auto is_opened = [&policy](const Unmet& unmet) { return lets_through(*policy, unmet); };
    return std::ranges::any_of(denied_, is_opened) ? nullptr : std::move(policy);
  }

  const std::vector<Unmet>& denied_;
  std::map<std::string_view, std::unique_ptr<Policy>> loaded_;
};

// The flag opens all of the port, and the sandbox's programs find it where they expect it.
bool wants_host_port(const Unmet& unmet, const std::vector<Unmet>& denied) {
  return unmet.destination.host == Host(IpAddress::from_v4(INADDR_LOOPBACK)) &&
         !is_taken_in_sandbox(unmet.destination.port) &&
         std::ranges::count(denied, unmet.destination, &Unmet::destination) == 0;
}

// Its rule is for the name, and not for the port that a look-up is logged with.
bool is_record_lookup(const Unmet& unmet, const Rule& suggested) {
  return unmet.methods.empty() && !allows_destination(suggested, unmet.destination);
}

// Any rule for a name covers its look-ups, and one with methods would have its tunnel inspected.
void add_for_lookups(const std::vector<Rule>& for_lookups, std::vector<Rule>& rules) {
  for (const Rule& rule : for_lookups) {
    const auto names_it = [&rule](const Rule& other) { return other.host.host == rule.host.host; };
    if (std::ranges::none_of(rules, names_it)) rules.push_back(rule);
  }
}

}  // namespace

std::vector<std::string> flags_to_allow(const std::vector<Unmet>& wanted,
                                        const std::vector<Unmet>& denied) {
  std::vector<std::string> flags;
  std::vector<Rule> rules;
  std::vector<Rule> for_lookups;
  PresetAdvice presets(denied);
  for (const Unmet& unmet : wanted) {
    const auto suggested = parse_rule(unmet.suggestion, "--allow");
    if (!suggested) continue;
    // Otherwise the user's own rules for that host are narrow on purpose.
    const bool is_unlisted = !unmet.suggestion.starts_with('{') && !unmet.by_provider;
    if (wants_host_port(unmet, denied) && !is_request_rule(*suggested) && !unmet.by_provider) {
      add_once(flags, fmt::format("--host-port {}", unmet.destination.port));
    } else if (const auto preset = is_unlisted ? presets.preset_for(unmet) : std::nullopt) {
      add_once(flags, "--preset " + *preset);
    } else if (auto rule = kept_clear_of(denied, unmet, narrowed_to(unmet, *suggested))) {
      add_advised(std::move(*rule), is_record_lookup(unmet, *suggested) ? for_lookups : rules);
    }
  }
  add_for_lookups(for_lookups, rules);
  for (const Rule& rule : rules) {
    const Rule summed = with_paths_summed(rule);
    const auto covers = [&summed](const Unmet& one) { return allows(summed, attempt_behind(one)); };
    const auto text = describe(std::ranges::any_of(denied, covers) ? rule : summed);
    flags.push_back("--allow " + shell_word(printable(text, SIZE_MAX)));
  }
  return flags;
}

}  // namespace postern

#include "app/authoring/learning.hpp"

#include <algorithm>
#include <iterator>

#include "app/authoring/shared_hosts.hpp"
#include "app/config/presets.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/rule.hpp"

namespace postern {
namespace {

using LearnedFlows = std::vector<const LoggedFlow*>;

constexpr std::size_t least_names_for_wildcard = 5;
constexpr std::size_t owner_path_segments = 3;  // as in /repos/acme/widget
constexpr std::size_t least_paths_for_wildcard = 8;
constexpr std::size_t most_listed_refusals = 50;

LearnedFlows not_allowed_by(const PolicySettings& settings, LearnedFlows flows,
                            const NetworkSettings& network) {
  const Policy policy(settings, {});
  std::erase_if(flows, [&](const LoggedFlow* flow) {
    return rejudge(*flow, policy, network).ruling == Ruling::allow;
  });
  return flows;
}

bool flow_sends_data(const LoggedFlow& flow) {
  return flow.attempt.websocket || flow.attempt.body || !is_reading_method(flow.attempt.method) ||
         !std::ranges::all_of(flow.attempt.method_overrides, is_reading_method);
}

// A preset must refuse nothing that the session did, and must not hand out a credential or open a
// whole host for writing where the session needed neither.
bool preset_suits(const Preset& preset, const LearnedFlows& flows,
                  const std::set<std::string>& credentials) {
  const auto was_used = [&](const YamlNode& node) { return credentials.contains(node.key); };
  if (!preset.credentials.empty() && std::ranges::none_of(preset.credentials, was_used)) {
    Config probe{.presets = {preset.name}};
    if (!apply_presets(probe) || !probe.policy.credentials.empty()) return false;
  }
  for (const Rule& rule : preset.allow) {
    const auto reaches = [&rule](const LoggedFlow* flow) {
      return allows_destination(rule, flow->attempt.destination);
    };
    const auto tunnels = [&](const LoggedFlow* flow) { return flow->is_tunnel() && reaches(flow); };
    const auto writes = [&](const LoggedFlow* flow) {
      return flow_sends_data(*flow) && reaches(flow);
    };
    if (std::ranges::any_of(flows, tunnels)) return false;
    if (lets_data_out(rule) && rule.paths.empty() && std::ranges::none_of(flows, writes)) {
      return false;
    }
  }
  const Policy denials({.deny = preset.deny}, {});
  return std::ranges::none_of(flows, [&denials](const LoggedFlow* flow) {
    const auto decision = denials.decide(flow->attempt, Answers());
    const auto* refusal = std::get_if<Refusal>(&decision);
    return refusal != nullptr && !refusal->rule.empty();
  });
}

// Each round takes the preset that covers most of what is left, and of equals the smallest.
std::vector<Preset> choose_presets(LearnedFlows left, const LearnedFlows& barred,
                                   const std::set<std::string>& credentials,
                                   const NetworkSettings& network) {
  std::vector<Preset> suitable;
  for (const auto& file : preset_files()) {
    // One fails to load if its package manager is not installed.
    auto preset = load_preset(file.name);
    if (!preset || !preset_suits(*preset, left, credentials)) continue;
    const PolicySettings alone{
        .unlisted = Unlisted::deny, .allow = preset->allow, .deny = preset->deny};
    if (not_allowed_by(alone, barred, network) == barred) suitable.push_back(std::move(*preset));
  }
  std::ranges::sort(suitable, {}, [](const Preset& preset) {
    return std::pair(preset.allow.size(), preset.name);
  });
  std::vector<Preset> chosen;
  while (true) {
    const Preset* best = nullptr;
    LearnedFlows fewest = left;
    for (const Preset& preset : suitable) {
      auto rest =
          not_allowed_by({.unlisted = Unlisted::deny, .allow = preset.allow}, left, network);
      if (rest.size() >= fewest.size()) continue;
      best = &preset;
      fewest = std::move(rest);
    }
    if (best == nullptr) return chosen;
    chosen.push_back(*best);
    left = std::move(fewest);
  }
}

// The methods of a request, with what else a rule must say to allow it.
std::string manner_of(const Attempt& attempt) {
  std::set<std::string> methods(attempt.method_overrides.begin(), attempt.method_overrides.end());
  methods.insert(attempt.method);
  return fmt::format("{} {} {}", join({methods.begin(), methods.end()}, ","), attempt.websocket,
                     attempt.body);
}

// How each path of each host was used.
class SeenPaths {
 public:
  explicit SeenPaths(const LearnedFlows& flows) {
    for (const auto* flow : flows) {
      const Attempt& attempt = flow->attempt;
      const auto place = host_of(attempt) + attempt.path;
      if (!manners_[place].insert(manner_of(attempt)).second) continue;
      ++siblings_[manner_of(attempt) + place.substr(0, place.rfind('/'))];
    }
  }

  // How many paths in its directory were used in the same manner.
  std::size_t siblings_of(const Attempt& attempt) const {
    const auto found = siblings_.find(manner_of(attempt) + host_of(attempt) +
                                      attempt.path.substr(0, attempt.path.rfind('/')));
    return found == siblings_.end() ? 0 : found->second;
  }

  // Whether a path that starts so was used, but never in this manner.
  bool would_cross(const Attempt& attempt, const std::string& start) {
    const auto manner = manner_of(attempt);
    const auto place = host_of(attempt) + start;
    const auto [known, is_new] = crossings_.try_emplace(manner + place, false);
    for (auto at = manners_.lower_bound(place);
         is_new && !known->second && at != manners_.end() && at->first.starts_with(place); ++at) {
      known->second = !at->second.contains(manner);
    }
    return known->second;
  }

 private:
  static std::string host_of(const Attempt& attempt) {
    return pattern_for(attempt.destination).to_string() + ' ';
  }

  std::map<std::string, std::set<std::string>> manners_;
  std::map<std::string, std::size_t> siblings_;
  std::map<std::string, bool> crossings_;
};

// Rules by a key that orders them and says which flows share one.
class LearnedRules {
 public:
  LearnedRules(const NetworkSettings& network, const LearnedFlows& flows,
               const LearnedFlows& barred)
      : network_(network), seen_(flows) {
    for (const auto* flow : barred)
      barred_hosts_.insert(pattern_for(flow->attempt.destination).to_string());
  }

  void add_actions(const LoggedFlow& flow) {
    const Content& content = *flow.attempt.content;
    if (content.language == Language::postgres) return add_database(flow);
    const bool is_git = content.language == Language::git;
    const auto place = is_git ? content.repository : exact_path_pattern(flow.attempt.path);
    Rule& rule = rule_for(flow, fmt::format("{} {}", name_of(content.language), place));
    if (flow.attempt.protocol == Protocol::ssh) {
      rule.protocol = Protocol::ssh;
      rule.host.port = flow.attempt.destination.port;
    }
    add_once(read_hosts_, rule.host);
    if (!rule.actions) {
      rule.actions = ActionScope{content.language};
      (is_git ? rule.actions->repos : rule.paths).push_back(place);
    }
    for (const Action& action : content.actions) {
      if (action.verb == Verb::prepare_push) continue;
      if (scope_allows(*rule.actions, content.repository, action)) continue;
      add_to_scope(*rule.actions, exact_scope(content.repository, action));
      // Once `lfs` is written, it must name downloads too.
      if (action.verb == Verb::lfs) add_once(rule.actions->names["lfs"], std::string("download"));
    }
  }

  void add_plain(const LoggedFlow& flow) {
    const Attempt& attempt = flow.attempt;
    if (flow.is_tunnel()) {
      Rule& rule = rule_for(flow, fmt::format("tunnel {}", attempt.destination.port));
      rule.host.port = attempt.destination.port;
      if (rule.protocol != Protocol::tcp) rule.protocol = flow.protocol;
      return;
    }
    if (attempt.protocol == Protocol::ssh) return;  // it has no rule by method or path
    if (attempt.roams() && attempt.method == any_method) {
      rule_for(flow, "all");
      return;
    }
    auto methods = attempt.method_overrides;
    methods.push_back(attempt.method);
    if (!std::ranges::all_of(methods, is_listable_method)) return;
    const bool prepares = only_prepares_push(attempt);
    // A rule for the probe would allow every push.
    if (prepares && attempt.path.ends_with("/git-receive-pack")) return;
    const bool exact =
        prepares || barred_hosts_.contains(pattern_for(attempt.destination).to_string());
    std::optional<std::string> path;
    if (exact || flow_sends_data(flow)) {
      path = exact ? usable_pattern(flow, attempt.path, "") : written_path(flow);
      if (!path) return;
    }
    Rule& rule = rule_for(flow, path ? "only " + manner_of(attempt) : "");
    if (path) add_once(rule.paths, *path);
    for (auto& method : methods) add_once(rule.methods, std::move(method));
    std::ranges::sort(rule.methods);
    if (attempt.websocket) rule.websocket = true;
    if (attempt.body) rule.body = true;
  }

  std::vector<Rule> rules() const {
    std::vector<Rule> all;
    all.reserve(rules_.size());
    for (const auto& entry : rules_) all.push_back(entry.second);
    return all;
  }

 private:
  void add_database(const LoggedFlow& flow) {
    Rule& rule = rule_for(flow, "postgres");
    rule.protocol = Protocol::postgres;
    rule.host.port = flow.attempt.destination.port;
    if (!rule.actions) rule.actions = ActionScope{Language::postgres};
    for (const Action& action : flow.attempt.content->actions) {
      add_once(rule.actions->names["databases"], action.name);
    }
  }

  static bool only_prepares_push(const Attempt& attempt) {
    return attempt.content && attempt.content->actions.size() == 1 &&
           attempt.content->actions.front().verb == Verb::prepare_push;
  }

  // `start` and then `rest`, if a rule with that pattern allows the flow.
  static std::optional<std::string> usable_pattern(const LoggedFlow& flow, std::string_view start,
                                                   std::string_view rest) {
    const std::vector patterns{exact_path_pattern(start).append(rest)};
    if ((flow.path_is_cut && rest != "**") || !check_path_pattern(patterns.front()) ||
        !PathReadings(flow.attempt.path).always_matches(patterns)) {
      return std::nullopt;
    }
    return patterns.front();
  }

  // A write is held to the start of its path, since ids further on change from run to run. Many
  // names side by side are ids too, but they may be accounts on a host where anyone has one, and on
  // a host with a `git`, `graphql` or `mcp` rule a wildcard could void that.
  std::optional<std::string> written_path(const LoggedFlow& flow) {
    const Attempt& attempt = flow.attempt;
    std::size_t end = 0;
    for (std::size_t count = 0; count < owner_path_segments && end != std::string::npos; ++count) {
      end = attempt.path.find('/', end + 1);
    }
    std::string_view rest = "**";
    if (end == std::string::npos && seen_.siblings_of(attempt) >= least_paths_for_wildcard &&
        !is_among(read_hosts_, pattern_for(attempt.destination)) &&
        !multi_tenant_host_in({attempt.destination.host})) {
      end = attempt.path.rfind('/');
      rest = "*";
    }
    if (end != std::string::npos) {
      const auto start = attempt.path.substr(0, end + 1);
      auto wide = usable_pattern(flow, start, rest);
      if (wide && !seen_.would_cross(attempt, start)) return wide;
    }
    return usable_pattern(flow, attempt.path, "");
  }

  Rule& rule_for(const LoggedFlow& flow, std::string_view kind) {
    const HostPattern host = pattern_for(flow.attempt.destination);
    Rule& rule =
        rules_.try_emplace(fmt::format("{} {}", host.to_string(), kind), Rule{host}).first->second;
    if (flow.reason == Reason::approved) rule.source = "an answer allowed this";
    const auto opens = [&flow](const Cidr& range) { return range.contains(*flow.address); };
    if (flow.address && host.host.name() != nullptr && non_public_kind(*flow.address) &&
        std::ranges::none_of(network_.private_ranges, opens)) {
      add_once(rule.addresses, Cidr(*flow.address));
    }
    return rule;
  }

  const NetworkSettings& network_;
  SeenPaths seen_;
  std::map<std::string, Rule> rules_;
  std::vector<HostPattern> read_hosts_;  // those with a `git`, `graphql` or `mcp` rule
  std::set<std::string> barred_hosts_;
};

// The wildcard that could stand for this rule, if one is safe.
std::optional<HostPattern> wildcard_for(const Rule& rule) {
  if (rule.host.host.name() == nullptr || rule.actions || !rule.paths.empty() ||
      lets_data_out(rule) || !rule.addresses.empty() || !rule.source.empty()) {
    return std::nullopt;
  }
  const auto name = rule.host.host.to_string();
  if (!name.contains('.')) return std::nullopt;
  auto pattern = HostPattern::parse("*" + name.substr(name.find('.')));
  if (!pattern || is_over_public_suffix(*pattern) || shared_domain_in(*pattern) ||
      multi_tenant_host_in(*pattern)) {
    return std::nullopt;
  }
  pattern->port = rule.host.port;
  return std::move(*pattern);
}

// Many names side by side that were only read are a site's shards, and the next run meets others.
std::vector<Rule> with_shards_merged(const std::vector<Rule>& rules, const LearnedFlows& barred) {
  std::map<std::string, std::size_t> siblings;
  std::vector<HostPattern> apart;  // that no wildcard may cover
  for (const auto* flow : barred) apart.push_back(pattern_for(flow->attempt.destination));
  for (const Rule& rule : rules) {
    if (const auto wildcard = wildcard_for(rule)) ++siblings[wildcard->to_string()];
    // A rule with methods would have a tunnel inspected.
    if (is_tunnel(rule.protocol)) apart.push_back(rule.host);
  }
  std::vector<Rule> merged;
  for (const Rule& rule : rules) {
    const auto wildcard = wildcard_for(rule);
    const auto count = wildcard ? siblings[wildcard->to_string()] : 0;
    const auto is_below = [&](const HostPattern& host) { return covers_names(*wildcard, host); };
    if (count < least_names_for_wildcard || std::ranges::any_of(apart, is_below)) {
      merged.push_back(rule);
      continue;
    }
    auto shared = std::ranges::find(merged, *wildcard, &Rule::host);
    if (shared == merged.end()) {
      shared = merged.insert(shared, {.host = *wildcard, .source = fmt::format("{} names", count)});
    }
    for (const auto& method : rule.methods) add_once(shared->methods, method);
    std::ranges::sort(shared->methods);
  }
  return merged;
}

// The sandbox's loopback is its own, so nothing else is captured there.
bool is_to_host_port(const LoggedFlow& flow) {
  const auto host = flow.attempt.destination.host.to_string();
  return flow.was_captured && (host == "127.0.0.1" || host == "::1");
}

std::string learned_flow_name(const Attempt& attempt) {
  return fmt::format("{} {}", attempt.method.empty() ? "CONNECT" : attempt.method,
                     attempt.destination.to_string());
}

}  // namespace

void Learner::add(LoggedFlow flow) {
  if (auto full_name = std::exchange(flow.full_name, std::nullopt)) {
    LoggedFlow other = flow;
    other.attempt.destination.host = Host(std::move(*full_name));
    add(std::move(other));
  }
  // Any allow rule lets a name be looked up, so this asks for the least.
  if (!flow.attempt.record_type.empty() && flow.was_allowed()) {
    flow.attempt = {{host_behind(flow.attempt.destination.host), https_port}, "HEAD", "/"};
  }
  const Attempt& attempt = flow.attempt;
  auto key =
      fmt::format("{}{} {} {} {} {} {}", learned_flow_name(attempt), attempt.path,
                  attempt.websocket, describe_actions(attempt, SIZE_MAX), name_of(flow.protocol),
                  code_of(flow.reason), flow.address ? flow.address->to_string() : "");
  if (flow.reason == Reason::not_allowed || flow.reason == Reason::denied_by_rule) {
    ruled_out_.try_emplace(key, flow);
  }
  if (!flow.was_allowed()) {
    if (refused_.size() >= most_listed_refusals) return;
    refused_.insert(fmt::format("Refused as {}, and left out: {}{}{}", code_of(flow.reason),
                                learned_flow_name(attempt),
                                flow.suggestion.empty() ? "" : "; it needs ", flow.suggestion));
    return;
  }
  for (const auto& name : flow.credentials) {
    if (percent_encode(name) == name) credentials_.insert(name);
  }
  if (is_to_host_port(flow)) {
    host_ports_.insert(attempt.destination.port);
    if (flow.is_tunnel()) return;  // the key brings its rule
  }
  allowed_.try_emplace(std::move(key), std::move(flow));
}

PolicyDraft Learner::draft(const NetworkSettings& network, const PolicySettings& kept) const {
  LearnedFlows barred;
  // Dropping a preset can bring rules that are wider in another way, hence the rounds.
  while (true) {
    PolicySettings whole{
        .unlisted = Unlisted::deny, .ask = kept.ask, .deny = kept.deny, .shared = kept.shared};
    PolicyDraft draft = draft_around(barred, network, whole);
    const Policy policy(std::move(whole), {});
    const std::set<const LoggedFlow*> known(barred.begin(), barred.end());
    std::set<std::string> comments;
    for (const auto& [key, flow] : ruled_out_) {
      const auto ruling = rejudge(flow, policy, network).ruling;
      if (ruling != Ruling::allow && ruling != Ruling::inspect) continue;
      if (!known.contains(&flow)) barred.push_back(&flow);
      if (ruling == Ruling::allow)
        comments.insert("Was refused, but is allowed now: " + learned_flow_name(flow.attempt));
    }
    if (barred.size() > known.size()) continue;
    std::ranges::copy(comments, std::back_inserter(draft.comments));
    draft.host_ports.assign(host_ports_.begin(), host_ports_.end());
    draft.policy.ask = kept.ask;
    draft.policy.deny = kept.deny;
    return draft;
  }
}

PolicyDraft Learner::draft_around(const LearnedFlows& barred, const NetworkSettings& network,
                                  PolicySettings& whole) const {
  LearnedFlows flows;
  for (const auto& entry : allowed_) flows.push_back(&entry.second);
  PolicyDraft draft;
  PolicySettings from_presets{.unlisted = Unlisted::deny};
  auto own_credentials = credentials_;
  for (const Preset& preset : choose_presets(flows, barred, credentials_, network)) {
    draft.presets.push_back(preset.name);
    std::ranges::copy(preset.allow, std::back_inserter(from_presets.allow));
    std::ranges::copy(preset.deny, std::back_inserter(from_presets.deny));
    for (const YamlNode& node : preset.credentials) own_credentials.erase(node.key);
  }
  std::ranges::sort(draft.presets);
  draft.policy.credentials.assign(own_credentials.begin(), own_credentials.end());

  const auto still_refused = [&](const std::vector<Rule>& rules) {
    PolicySettings settings = from_presets;
    std::ranges::copy(rules, std::back_inserter(settings.allow));
    return not_allowed_by(settings, flows, network);
  };
  LearnedRules learned(network, flows, barred);
  for (const auto* flow : still_refused({})) {
    if (flow->attempt.content && !flow->actions_are_cut && !flow->path_is_cut) {
      learned.add_actions(*flow);
    }
  }
  for (const auto* flow : still_refused(learned.rules())) learned.add_plain(*flow);
  draft.policy.allow = with_shards_merged(learned.rules(), barred);

  whole.allow = from_presets.allow;
  std::ranges::copy(draft.policy.allow, std::back_inserter(whole.allow));
  std::ranges::copy(from_presets.deny, std::back_inserter(whole.deny));

  auto comments = refused_;
  for (const auto* flow : still_refused(draft.policy.allow)) {
    comments.insert("Was allowed, but may be refused now: " + learned_flow_name(flow->attempt));
  }
  draft.comments.assign(comments.begin(), comments.end());
  return draft;
}

}  // namespace postern

// `postern audit replay --policy FILE`.

#include <algorithm>

#include "app/audit/describe.hpp"
#include "app/authoring/logged_flow.hpp"
#include "app/commands/audit/audit.hpp"
#include "app/config/presets.hpp"
#include "app/config/sections.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct ReplayOptions {
  AuditDirectoryFlags source;
  AuditFilterFlags filter;
  std::string policy_file;
  std::string fail_on = "any";
  bool as_json = false;
};

// Flows to one destination that change in the same way. It shows the first of them.
struct ReplayChange {
  LoggedFlow first;
  Ruling was;
  Rejudged now;
  std::uint64_t count = 0;

  std::string_view direction() const {
    if (now.ruling == Ruling::unknown) return "unknown";
    return now.ruling < was ? "stricter" : "looser";
  }
};

struct ReplayTally {
  std::map<std::string, ReplayChange> changes;
  std::uint64_t flows = 0;
  std::uint64_t skipped = 0;

  void add(LoggedFlow flow, const Policy& policy, const NetworkSettings& network) {
    const auto was = logged_ruling(flow);
    ++(was ? flows : skipped);
    if (!was) return;
    auto now = rejudge(flow, policy, network);
    if (now.ruling == *was) return;
    const auto key = fmt::format("{} {} {} {} {}", flow.attempt.destination.to_string(),
                                 flow.attempt.method, name_of(*was), name_of(now.ruling), now.why);
    ++changes.try_emplace(key, ReplayChange{std::move(flow), *was, std::move(now)})
          .first->second.count;
  }

  std::uint64_t count(std::string_view direction) const {
    std::uint64_t sum = 0;
    for (const auto& [key, change] : changes) {
      if (change.direction() == direction) sum += change.count;
    }
    return sum;
  }
};

// A whole config, a `policy:` section for the config in use, or a session's policy under it.
Result<Config> load_replayed_policy(const std::string& file, const ConfigChoice& choice) {
  auto text = read_input_file(file);
  if (!text) return pass(text);
  auto reader = ConfigReader::for_file(
      file, [](const std::filesystem::path& path) { return read_file(path); });
  const YamlNode root = reader.parse(*text);
  if (auto parsed = reader.finish(); !parsed) return pass(parsed);
  const auto* section = root.find("policy");
  const bool is_config =
      section != nullptr || root.find("version") != nullptr || root.find("extends") != nullptr;
  const auto is_other_section = [](const YamlNode& node) {
    return node.key != "policy" && (node.key != "version" || node.text != "1");
  };
  if (is_config && (section == nullptr || std::ranges::any_of(root.children, is_other_section))) {
    return parse_config(*text, file, {},
                        [](const std::filesystem::path& path) { return read_file(path); });
  }
  auto config = load_config(choice);
  if (!config) return config;
  if (section == nullptr) {
    auto policy = parse_policy(*text, file, *config);
    if (!policy) return pass(policy);
    config->policy = std::move(*policy);
    return config;
  }
  auto ceilings = std::move(config->policy.ceilings);
  config->policy = read_policy(reader, *section, *config);
  config->policy.ceilings = std::move(ceilings);
  config->presets = read_preset_names(reader, section->find("presets"));
  read_deny_lists(reader, section->find("deny_lists"), *config);
  if (auto read = reader.finish(); !read) return pass(read);
  if (auto applied = apply_presets(*config); !applied) return pass(applied);
  return config;
}

std::string replay_as_json(const ReplayTally& tally) {
  json::array changes;
  for (const auto& [key, change] : tally.changes) {
    const Attempt& attempt = change.first.attempt;
    changes.push_back(json::object{{"change", change.direction()},
                                   {"was", name_of(change.was)},
                                   {"now", name_of(change.now.ruling)},
                                   {"why", change.now.why},
                                   {"count", change.count},
                                   {"host", attempt.destination.host.to_string()},
                                   {"port", attempt.destination.port},
                                   {"method", printable(attempt.method)},
                                   {"path", printable(attempt.path)},
                                   {"actions", describe_actions(attempt, SIZE_MAX)},
                                   {"id", change.first.id}});
  }
  const json::object document{{"flows", tally.flows},
                              {"skipped", tally.skipped},
                              {"stricter", tally.count("stricter")},
                              {"looser", tally.count("looser")},
                              {"unknown", tally.count("unknown")},
                              {"changes", changes}};
  return write_json(document) + "\n";
}

std::string replay_as_text(const ReplayTally& tally) {
  constexpr std::size_t shown_bytes = 100;
  std::string text;
  for (const auto& [key, change] : tally.changes) {
    const Attempt& attempt = change.first.attempt;
    const auto actions = describe_actions(attempt, shown_bytes);
    text += fmt::format("{} -> {}: {} {}{}{}{}\n  {}\n", name_of(change.was),
                        name_of(change.now.ruling),
                        change.first.is_tunnel() ? "CONNECT" : printable(attempt.method),
                        attempt.destination.to_string(), printable(attempt.path, shown_bytes),
                        actions.empty() ? "" : " (" + printable(actions) + ")",
                        change.count > 1 ? fmt::format(", and {} more", change.count - 1) : "",
                        printable(change.now.why));
  }
  text += fmt::format("{}: {} stricter, {} looser, {} unknown", counted(tally.flows, "flow"),
                      tally.count("stricter"), tally.count("looser"), tally.count("unknown"));
  if (tally.skipped > 0) text += fmt::format("; {} more that no rule decided", tally.skipped);
  return text + "\n";
}

// Exit status 1 means a difference and nothing else.
int run_replay(const ReplayOptions& options, const CommonOptions& common) {
  if (options.policy_file.empty()) return report(exit_usage, "--policy FILE is required");
  const auto& fail_on = options.fail_on;
  if (fail_on != "any" && fail_on != "stricter" && fail_on != "looser") {
    return report(exit_usage, "--fail-on takes any, stricter or looser");
  }
  const auto config = load_replayed_policy(options.policy_file, common.config);
  if (!config) return report(config.error(), exit_usage);
  const auto filter = options.filter.resolve();
  if (!filter) return report(filter.error(), exit_usage);
  const auto directories = options.source.resolve(common);
  if (!directories) return report(directories.error(), exit_usage);
  auto index = open_current_index(*directories);
  if (!index) return report(index.error(), exit_usage);

  const Policy policy(config->policy, enabled_scopes(*config, config->policy));
  ReplayTally tally;
  const auto others = for_each_logged_flow(*index, *filter, [&](LoggedFlow flow) {
    tally.add(std::move(flow), policy, config->network);
  });
  if (!others) return report(others.error(), exit_usage);
  tally.skipped += *others;
  if (tally.flows == 0) return report(exit_usage, "the log has no matching flow to replay");
  if (print_output(options.as_json ? replay_as_json(tally) : replay_as_text(tally)) != 0) {
    return exit_usage;
  }
  const bool differs =
      fail_on == "any" ? !tally.changes.empty() : tally.count(fail_on) + tally.count("unknown") > 0;
  return differs ? exit_failure : 0;
}

}  // namespace

void add_replay_command(Command& audit, CommonOptions& common) {
  auto options = std::make_shared<ReplayOptions>();
  auto command = audit.subcommand("replay", "Show the flows that a policy would decide otherwise");
  command.option("--policy", "FILE", options->policy_file, "A config or a policy, or - for stdin");
  command.option("--fail-on", "CHANGE", options->fail_on,
                 "What exits 1: any (default), stricter or looser");
  command.flag("--json", options->as_json, "Print an object");
  options->filter.add_to(command);
  options->source.add_to(command);
  command.action([&common, options] { return run_replay(*options, common); });
}

}  // namespace postern

// `postern check`: reads the config as `run` and `serve` would, and starts nothing.
#include "app/audit/describe.hpp"
#include "app/authoring/review.hpp"
#include "app/commands/commands.hpp"
#include "app/output/tokens.hpp"
#include "broker/sources/source.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/sets/sharing.hpp"
#include "proxy/policy/settings_json.hpp"

namespace postern {
namespace {

// A source may well work where Postern will run and not here, so this only warns.
void add_source_warnings(Config& config) {
  SourceContext context;
  for (const auto& name : config.policy.credentials) {
    const auto source = make_source(config.credentials.at(name).source, context);
    const Result<> usable = source ? (*source)->check() : std::unexpected(source.error());
    if (!usable) {
      config.warnings.push_back(fmt::format("credential '{}': {}", name, usable.error().message));
    }
  }
}

struct CheckOptions {
  bool as_json = false;
  bool strict = false;
  bool only_digest = false;
};

std::string first_few_hosts(std::vector<std::string> hosts) {
  constexpr std::size_t most = 6;
  if (hosts.size() <= most) return join(hosts, ", ");
  const auto more = hosts.size() - most;
  hosts.resize(most);
  return fmt::format("{} and {} more", join(hosts, ", "), more);
}

std::string summary_as_text(const PolicySummary& summary, const Config& config) {
  const PolicySettings& policy = config.policy;
  std::string text = "\nWhat can leave:\n";
  const auto line = [&text](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("  {:<20}{}\n", label, value);
  };
  line("anything, unseen", first_few_hosts(summary.tunnels));
  line("uploads", first_few_hosts(summary.writable));
  line("reading requests", first_few_hosts(summary.readable));
  line("after a question", first_few_hosts(summary.asked));
  std::string others = "nothing, unless an answer was saved";
  if (policy.unlisted == Unlisted::ask) others = "what an answer allows";
  if (policy.unlisted == Unlisted::learn) others = "anything, if they are public";
  line("to other hosts", others);
  if (!policy.ceilings.empty()) line("at most", "what the ceiling lets through");
  std::vector<std::string> caps;
  if (const auto bytes = policy.budget.upload_bytes) {
    caps.push_back(describe_bytes(*bytes) + " a session");
  }
  if (const auto bytes = policy.budget.upload_bytes_per_host) {
    caps.push_back(describe_bytes(*bytes) + " a host");
  }
  line("how much", caps.empty() ? "no limit" : join(caps, ", "));
  if (const auto tokens = policy.budget.tokens) {
    line("spent on models", describe_token_count(*tokens) + " a session");
  }
  text += summary.credentials.empty() ? "Credentials: none\n" : "Credentials:\n";
  for (const auto& [name, hosts, lifetime] : summary.credentials) {
    if (name == config.sandbox.sign) {
      text += fmt::format("  {}: signs commits and tags\n", name);
      if (hosts.empty()) continue;
    }
    text += hosts.empty() ? fmt::format("  {}: reaches no host\n", name)
                          : fmt::format("  {}: {}, {}\n", name, first_few_hosts(hosts), lifetime);
  }
  return text;
}

std::string layers_as_text(const Config& config) {
  std::string text;
  for (const auto& file : config.extended) text += fmt::format("extends {}\n", file.native());
  if (config.project_file) {
    text +=
        fmt::format("joined by {}, which you trust\n", printable(config.project_file->native()));
  }
  for (const auto& [name, credential] : config.credentials) {
    if (credential.absence.empty()) continue;
    text += fmt::format("the credential '{}' is left out: {}\n", name, credential.absence);
  }
  return text;
}

int print_config_digest(const ConfigChoice& choice) {
  const auto config = load_config(choice);
  if (!config) return report(config.error(), exit_usage);
  return print_output(config->digest.to_string() + "\n");
}

int run_check(const ConfigChoice& choice, const CheckOptions& options) {
  auto config = load_config(choice);
  if (config && config->missing_path) config = std::unexpected(*config->missing_path);
  if (!config) {
    if (options.as_json) {
      print_json(json::object{{"valid", false}, {"error", config.error().message}});
    }
    return report(config.error(), exit_usage);
  }
  add_source_warnings(*config);
  const PolicySettings& policy = config->policy;
  const char* unlisted = boost::describe::enum_to_string(policy.unlisted, "");
  const auto findings = review_policy(*config);
  const auto summary = summarize_policy(*config);
  const bool fails = options.strict && !(findings.empty() && config->warnings.empty());
  const std::vector<std::string> extended(config->extended.begin(), config->extended.end());
  if (options.as_json) {
    const json::object result{
        {"valid", true},
        {"config", config->path ? to_json(config->path->native()) : json::value()},
        {"config_digest", config->digest.to_string()},
        {"extends", to_json(extended)},
        {"project", config->project_file ? to_json(config->project_file->native()) : json::value()},
        {"unlisted", unlisted},
        {"allow", policy.allow.size()},
        {"ask", policy.ask.size()},
        {"deny", policy.deny.size()},
        {"deny_lists", to_json(deny_lists_of(policy))},
        {"presets", to_json(config->presets)},
        {"credentials", to_json(policy.credentials)},
        {"warnings", to_json(config->warnings)},
        {"review", to_json(findings)},
        {"summary", to_json(summary)}};
    const int status = print_json(result);
    return fails ? exit_failure : status;
  }
  for (const auto& warning : config->warnings) warn(warning);
  std::string text = fmt::format(
      "{}\n{}rules: {} allow, {} ask, {} deny; unlisted: {}; credentials: {} of {} enabled\n",
      config->path ? config->path->native() + " is valid"
                   : "there is no config file, so defaults apply",
      layers_as_text(*config), policy.allow.size(), policy.ask.size(), policy.deny.size(), unlisted,
      policy.credentials.size(), config->credentials.size());
  for (const auto& list : deny_lists_of(policy)) {
    text +=
        fmt::format("deny list {}: {} host{}\n", list.name, list.hosts, list.hosts == 1 ? "" : "s");
  }
  if (!findings.empty()) text += "\nReview:\n";
  for (const auto& [code, source, message] : findings) {
    text += fmt::format("  {}: {} [{}]\n", source, message, code);
  }
  const int status = print_output(text + summary_as_text(summary, *config));
  return fails ? exit_failure : status;
}

}  // namespace

void add_check_command(Command& parent, CommonOptions& common) {
  auto command = parent.subcommand("check", "Validate the config and review its policy");
  auto options = std::make_shared<CheckOptions>();
  common.add_policy_flags(command);
  command.flag("--json", options->as_json, "Print JSON");
  command.flag("--strict", options->strict, "Exit 1 if there is any warning or finding");
  command.flag("--digest", options->only_digest,
               "Print only the digest that a daemon with this config and these flags reports");
  command.action([&common, options] {
    if (options->only_digest) {
      if (!options->as_json && !options->strict) return print_config_digest(common.config);
      return report(exit_usage, "--digest goes with neither --json nor --strict");
    }
    common.join_project();
    return run_check(common.config, *options);
  });
}

}  // namespace postern

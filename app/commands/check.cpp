// `postern check`: reads the config as `run` and `serve` would, and starts nothing.
#include "app/commands/command.hpp"
#include "broker/sources/source.hpp"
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

int run_check(const ConfigChoice& choice, bool as_json) {
  auto config = load_config(choice);
  if (!config) {
    if (as_json) {
      print_output(write_json(json::object{{"valid", false}, {"error", config.error().message}}) +
                   "\n");
    }
    return report(config.error(), exit_usage);
  }
  add_source_warnings(*config);
  const PolicySettings& policy = config->policy;
  const char* unlisted = boost::describe::enum_to_string(policy.unlisted, "");
  if (as_json) {
    const json::object result{
        {"valid", true},
        {"config", config->path ? to_json(config->path->native()) : json::value()},
        {"unlisted", unlisted},
        {"allow", policy.allow.size()},
        {"ask", policy.ask.size()},
        {"deny", policy.deny.size()},
        {"presets", to_json(config->presets)},
        {"credentials", to_json(policy.credentials)},
        {"warnings", to_json(config->warnings)}};
    return print_output(write_json(result) + "\n");
  }
  for (const auto& warning : config->warnings) warn(warning);
  return print_output(fmt::format(
      "{}\nrules: {} allow, {} ask, {} deny; unlisted: {}; credentials: {} of {} enabled\n",
      config->path ? config->path->native() + " is valid"
                   : "there is no config file, so defaults apply",
      policy.allow.size(), policy.ask.size(), policy.deny.size(), unlisted,
      policy.credentials.size(), config->credentials.size()));
}

}  // namespace

void add_check_command(Command& parent, CommonOptions& common) {
  auto command = parent.subcommand("check", "Validate the config");
  auto as_json = std::make_shared<bool>(false);
  common.add_policy_flags(command);
  command.flag("--json", *as_json, "Print JSON");
  command.action([&common, as_json] { return run_check(common.config, *as_json); });
}

}  // namespace postern


#include "app/commands/commands.hpp"
#include "app/run/agent_setup.hpp"
#include "app/run/sandboxed_run.hpp"
#include "proxy/core/log_line.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/launch/cures.hpp"

namespace postern {
namespace {

struct RunOptions {
  std::vector<std::string> read;
  std::vector<std::string> write;
  std::vector<std::string> devices;
  std::vector<std::string> hide;
  std::vector<std::string> reveal;
  std::vector<std::string> env;
  std::vector<std::string> publish;
  std::vector<std::string> host_ports;
  std::vector<std::string> command;
  std::string name;
  std::optional<std::string> home;
  bool fresh = false;
  bool no_preset = false;
  bool review = false;
  bool no_capture = false;
};

bool is_run_name(std::string_view name) {
  constexpr std::size_t longest = 64;
  return name.size() <= longest && is_alnum(name.front()) && is_alnum_or("._-", name);
}

// With what the flags add. It prints nothing, and may run on any thread.
Result<Config> load_run_config(const RunOptions& options, ConfigChoice choice,
                               WithheldVariables withheld) {
  choice.withheld = std::move(withheld);
  const auto append = [](auto& list, const auto& more) {
    list.insert(list.end(), more.begin(), more.end());
  };
  if (!options.no_preset) choice.flags.program = options.command.front();
  for (const auto* list : {&options.env, &options.read, &options.write}) {
    append(choice.flags.shared, *list);
  }
  auto config = load_config(choice);
  if (!config) return config;
  if (config->missing_path) return std::unexpected(*config->missing_path);
  if (auto adopted = adopt_proxy_variables(*config); !adopted) return pass(adopted);
  append(config->sandbox.read, options.read);
  append(config->sandbox.write, options.write);
  append(config->sandbox.devices, options.devices);
  append(config->sandbox.hide, options.hide);
  append(config->sandbox.reveal, options.reveal);
  append(config->sandbox.env, options.env);
  SandboxPorts& ports = config->sandbox.ports;
  if (auto added = ports.add_flags(options.publish, options.host_ports); !added) return pass(added);
  return config;
}

Result<int> run_with_options(const RunOptions& options, const CommonOptions& common) {
  if (!options.name.empty() && !is_run_name(options.name)) {
    return fail("--name takes up to 64 letters, digits, '.', '_' and '-', such as build-7");
  }
  auto state = common.state_directory();
  if (!state) return pass(state);
  const auto load = [options, choice = common.config, state = *state](
                        Adoption adoption, const WithheldVariables& withheld) {
    return load_with_agent_setup([&] { return load_run_config(options, choice, withheld); }, state,
                                 adoption);
  };
  auto config = load(Adoption::adopt, {});
  if (!config) return pass(config);
  if (!config->sandbox.agent_notice.empty()) log_line(config->sandbox.agent_notice);
  for (const auto& warning : config->warnings) warn(warning);
  if (const auto warning = warning_for_root(options.command); !warning.empty()) warn(warning);
  return run_sandboxed({.config = std::move(*config),
                        .load_config = std::bind_front(load, Adoption::ignore),
                        .state_directory = std::move(*state),
                        .command = options.command,
                        .own_words = common.own_words,
                        .name = options.name,
                        .home = options.home,
                        .fresh = options.fresh,
                        .review = options.review,
                        .capture = !options.no_capture});
}

}  // namespace

void add_run_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<RunOptions>();
  Command command = parent.subcommand("run", "Run a command in a sandbox behind its own proxy");
  common.add_policy_flags(command);
  command.flag("--no-preset", options->no_preset, "Don't let the command imply its preset");
  command.option("--read", "PATH", options->read, "Show this path in the sandbox, read-only");
  command.option("--write", "PATH", options->write, "Show this path in the sandbox, writable");
  command.option("--device", "PATH", options->devices, "Pass this device, such as /dev/kvm");
  command.option("--hide", "GLOB", options->hide, "Mask the files that match");
  command.option("--reveal", "NAME|PATH", options->reveal,
                 "Show the real secret of this variable, or those of this file");
  command.option("--home", "NAME", options->home, "Use the home of this name, not the project's");
  command.flag("--fresh", options->fresh, "Start with a new home, and keep nothing of it");
  command.flag("--review", options->review, "Hold every write until `postern changes apply`");
  command.option("--env", "NAME[=VALUE]", options->env, "Pass a variable in, or set one");
  command.option("--publish", "[HOST_PORT:]PORT", options->publish,
                 "Show a server of the sandbox on the host's loopback");
  command.option("--host-port", "PORT", options->host_ports,
                 "Give the sandbox this port of the host's loopback");
  command.option("--name", "NAME", options->name, "The session's name, in questions and the log");
  command.flag("--no-capture", options->no_capture,
               "Set proxy variables instead of capturing connections");
  command.remaining_arguments("COMMAND", options->command, "The command and its arguments");
  command.action([options, &common] {
    common.join_project();
    const auto status = run_with_options(*options, common);
    return status ? *status : report(status.error(), exit_run_failure);
  });
}

}  // namespace postern

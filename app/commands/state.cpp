#include <sys/prctl.h>

#include <csignal>

#include "app/commands/commands.hpp"
#include "app/state/reseal.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

bool is_same_key_file(const std::filesystem::path& one, const std::filesystem::path& other) {
  std::error_code ignored;
  const auto resolved = std::filesystem::weakly_canonical(one, ignored);
  return !resolved.empty() && resolved == std::filesystem::weakly_canonical(other, ignored);
}

Result<KeyChange> plan_key_change(const StateDirectory& state, const Config& config,
                                  const std::optional<std::string>& to) {
  KeyChange change{config.daemon.sealing_key.value_or(state.sealing_key())};
  if (is_same_key_file(change.from, state.sealing_key())) change.from = state.sealing_key();
  if (!to) {
    if (change.from == state.sealing_key()) return change;
    return fail("the config names its own `daemon.sealing_key`; give the new one with --to FILE");
  }
  std::error_code error;
  const auto file = std::filesystem::absolute(*to, error);
  if (error) return fail("--to needs the path of a file");
  if (!is_same_key_file(file, state.sealing_key())) change.to = file;
  return change;
}

int reseal_state(const CommonOptions& common, const std::optional<std::string>& to) {
  ::prctl(PR_SET_DUMPABLE, 0);
  std::signal(SIGXFSZ, SIG_IGN);
  const auto path = common.state_directory();
  if (!path) return report(path.error(), exit_usage);
  if (is_missing(*path)) return report(exit_failure, "there is no {}", path->native());
  const auto state = StateDirectory::open(*path);
  if (!state) return report(state.error(), exit_failure);
  const auto finished = finish_resealing(*state);
  if (!finished) return report(finished.error(), exit_failure);
  if (*finished) {
    const int printed = print_output("Finished a change of key that had been cut short.\n");
    if (!to) return printed;
  }
  const auto config = load_config(common.config);
  if (!config) return report(config.error(), exit_usage);
  const auto change = plan_key_change(*state, *config, to);
  if (!change) return report(change.error(), exit_usage);
  const auto counts = reseal(*state, *change);
  if (!counts) return report(counts.error(), exit_failure);
  std::string text = fmt::format(
      "Sealed with the new key: sessions {}, tenants' credentials {}, refresh tokens {}.\n",
      counts->sessions, counts->tenant_credentials, counts->refresh_tokens);
  if (change->to) {
    text += fmt::format("Now set `daemon.sealing_key` to {}.\n", change->to->native());
  } else if (change->from != state->sealing_key()) {
    text += "Now remove `daemon.sealing_key` from the config.\n";
  }
  return print_output(text);
}

}  // namespace

void add_state_command(Command& parent, CommonOptions& common) {
  Command state = parent.subcommand("state", "Look after the state directory");
  Command command = state.subcommand("reseal", "Seal what is stored with a new key");
  const auto to = std::make_shared<std::optional<std::string>>();
  command.option("--to", "FILE", *to, "The new key, for `daemon.sealing_key` (default: make one)");
  command.action([to, &common] { return reseal_state(common, *to); });
}

}  // namespace postern

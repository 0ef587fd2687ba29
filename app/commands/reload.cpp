// `postern reload`: what SIGHUP does, with the outcome.
#include "app/api/reload_documents.hpp"
#include "app/commands/reach.hpp"
#include "proxy/io/channel.hpp"

namespace postern {
namespace {

// A reload visits every session, and may wait for credential sources.
constexpr std::chrono::minutes reload_patience{5};

struct ReloadOptions {
  bool as_json = false;
};

Task<int> reload_daemon(const StateDirectory& state, const ReloadOptions& options) {
  auto daemon = co_await find_daemon(state);
  if (!daemon) co_return report(daemon.error(), exit_failure);
  daemon->wait_for_replies(reload_patience);
  const Done nothing;
  const auto reloaded = co_await daemon->post<api::Reloaded>("/v1/reload", nothing);
  if (!reloaded) {
    const ApiError& error = reloaded.error();
    if (options.as_json) print_json(to_json(api::Problem{error.code, error.message}));
    co_return report({error.message}, error.code == "invalid_config" ? exit_usage : exit_failure);
  }
  if (options.as_json) co_return print_json(to_json(*reloaded));
  for (const auto& warning : reloaded->warnings) warn(warning);
  co_return print_output(fmt::format("{}\n{}\n", describe(*reloaded), reloaded->config_digest));
}

}  // namespace

void add_reload_command(Command& parent, CommonOptions& common) {
  Command command = parent.subcommand("reload", "Have the daemon read its config again");
  const auto options = std::make_shared<ReloadOptions>();
  command.flag("--json", options->as_json, "Print JSON");
  act_on_state(command, common, options, reload_daemon);
}

}  // namespace postern

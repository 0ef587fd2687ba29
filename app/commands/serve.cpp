#include <csignal>

#include "app/commands/exit_flags.hpp"
#include "app/supervisor/supervisor.hpp"
#include "proxy/net/process.hpp"

namespace postern {
namespace {

struct ServeOptions {
  ExitFlags exit;
  std::string approval_scope = "default";
};

std::vector<std::filesystem::path> ca_files(const Config& config) {
  if (!config.ca) return {};
  return {config.ca->certificate, config.ca->key};
}

class Daemon {
 public:
  Daemon(const ServeOptions& options, const ConfigChoice& choice)
      : options_(options), choice_(choice) {}

  Task<int> run(Config config, std::filesystem::path state, std::optional<ExitPlan> plan) {
    auto started = co_await Supervisor::start(std::move(config), state, Supervisor::Mode::serve);
    if (!started) co_return report(started.error(), exit_failure);
    supervisor_ = std::move(*started);
    const auto served = co_await serve(std::move(plan));
    co_await supervisor_->stop();
    co_return served ? 0 : report(served.error(), exit_failure);
  }

 private:
  Task<Result<>> serve(std::optional<ExitPlan> plan) {
    Jobs jobs;
    if (plan) {
      SessionRequest request{
          .name = "default", .approval_scope = options_.approval_scope, .exit = std::move(plan)};
      auto opened = co_await supervisor_->open_session(std::move(request));
      if (!opened) co_return pass(opened);
      jobs.spawn(report_end_of_default(opened->id, opened->details["listen"]));
      report({"listening on " + opened->details["listen"]}, 0);
    } else {
      report({"ready, with no listener; --listen ADDR opens one"}, 0);
    }
    const auto failure = co_await unless(supervisor_->failure(), obey_signals());
    if (failure) co_return std::unexpected(*failure);
    co_return {};
  }

  Task<> report_end_of_default(std::string session_id, std::string address) {
    co_await supervisor_->session_ended(std::move(session_id));
    report({"the session 'default' was ended; no longer listening on " + address}, 0);
  }

  // Finishes when it is told to end.
  Task<> obey_signals() {
    while (true) {
      const int number = co_await signals_.next();
      if (number != SIGHUP) co_return;
      const auto reloaded = co_await reload();
      report({reloaded ? "reloaded the config"
                       : "the config was not reloaded, and nothing has changed: " +
                             reloaded.error().message},
             0);
    }
  }

  Task<Result<>> reload() {
    auto config = load_config(choice_);
    if (!config) co_return pass(config);
    const Config& current = supervisor_->config();
    // Going on without the file would drop its deny rules.
    if (current.path && !config->path) co_return fail("{} is gone", current.path->native());
    for (const auto& warning : config->warnings) warn(warning);
    if (config->audit_directory != current.audit_directory ||
        ca_files(*config) != ca_files(current)) {
      warn("a new `audit.dir` or `ca` takes effect when the daemon is restarted");
    }
    co_return co_await supervisor_->reload(std::move(*config));
  }

  const ServeOptions& options_;
  const ConfigChoice& choice_;
  Signals signals_{{SIGTERM, SIGINT, SIGHUP}};
  std::unique_ptr<Supervisor> supervisor_;
};

int serve(const ServeOptions& options, const CommonOptions& common) {
  auto config = load_config(common.config);
  if (!config) return report(config.error(), exit_usage);
  auto plan = options.exit.plan();
  if (!plan) return report(plan.error(), exit_usage);
  const auto state = common.state_directory();
  if (!state) return report(state.error(), exit_usage);
  for (const auto& warning : config->warnings) warn(warning);

  Loop loop;
  Daemon daemon(options, common.config);
  return loop.run(daemon.run(std::move(*config), *state, std::move(*plan)));
}

}  // namespace

void add_serve_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<ServeOptions>();
  Command command = parent.subcommand("serve", "Run the proxy as a daemon");
  options->exit.add_listener_flags(command);
  command.option("--approval-scope", "NAME", options->approval_scope,
                 "Whose saved answers the session uses and adds to");
  common.add_policy_flags(command);
  command.action([options, &common] { return serve(*options, common); });
}

}  // namespace postern

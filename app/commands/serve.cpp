#include <csignal>

#include "app/commands/exit_flags.hpp"
#include "app/supervisor/detach.hpp"
#include "app/supervisor/reloader.hpp"
#include "app/supervisor/supervisor.hpp"
#include "app/supervisor/systemd.hpp"
#include "proxy/io/process.hpp"

namespace postern {
namespace {

struct ServeOptions {
  ExitFlags exit;
  std::string approval_scope = "default";
  bool takeover = false;
  bool detach = false;
};

class Daemon {
 public:
  Daemon(const ServeOptions& options, const ConfigChoice& choice, WaitingCommand command)
      : options_(options), choice_(choice), command_(std::move(command)) {}

  Task<int> run(Config config, std::filesystem::path state, std::optional<ExitPlan> plan,
                DaemonFlags flags) {
    if (plan) {
      flags.session = SessionRequest{.name = "default",
                                     .approval_scope = options_.approval_scope,
                                     .exit = std::move(plan),
                                     .keeping = Keeping::with_serve_flags};
    }
    auto started =
        co_await Supervisor::start(std::move(config), state, ProcessMode::serve, std::move(flags));
    if (!started) {
      command_.hears_failure(started.error());
      co_return report(started.error(), exit_failure);
    }
    supervisor_ = std::move(*started);
    reloader_ = std::make_unique<Reloader>(*supervisor_, choice_, manager_);
    const auto served = co_await serve();
    co_await supervisor_->stop();
    co_return served ? 0 : report(served.error(), exit_failure);
  }

 private:
  Task<Result<>> serve() {
    Jobs jobs;
    if (const auto metrics = supervisor_->metrics_endpoint())
      log_line("metrics on " + metrics->to_string());
    const auto pods = supervisor_->pod_endpoint();
    if (pods) announce("listening for pods on " + pods->to_string());
    const auto* opened = supervisor_->sessions().table.find_by_name("default");
    if (opened != nullptr && opened->keeping == Keeping::with_serve_flags) {
      const std::string address = value_of(opened->details, "listen");
      jobs.spawn(report_end_of_default(opened->id, address));
      announce("listening on " + address);
    } else if (!pods) {
      announce("ready, with no listener; --listen ADDR opens one");
    }
    const auto failure =
        co_await unless(supervisor_->failure(), race(await_successor(), obey_signals()));
    if (failure) co_return std::unexpected(*failure);
    if (successor_) {
      jobs.cancel();
      co_return co_await retire();
    }
    warn_unless(manager_.stopping());
    const auto limit = supervisor_->config().daemon.drain_timeout;
    const bool drained =
        co_await unless(supervisor_->drain(), race(sleep_for(limit), next_stop_signal()));
    if (!drained) log_line("closing the flows that are still open");
    co_return {};
  }

  Task<> await_successor() { successor_ = co_await supervisor_->handed_over(); }

  Task<Result<>> retire() {
    warn_unless(manager_.replaced_by(*successor_));
    log_line(fmt::format("the daemon {} has taken over; finishing the open flows", *successor_));
    auto finished = co_await unless(supervisor_->last_flows_finished(), patience_lost());
    if (finished) co_return std::move(*finished);
    log_line("closing the flows that are still open");
    co_return {};
  }

  Task<> patience_lost() {
    const auto failure = co_await unless(supervisor_->failure(), next_stop_signal());
    if (failure) co_return warn(failure->message);
    co_await race(sleep_for(supervisor_->config().daemon.drain_timeout), next_stop_signal());
  }

  static void warn_unless(const Result<>& notified) {
    if (!notified) warn(notified.error().message);
  }

  void announce(const std::string& status) {
    log_line(status);
    if (!command_.hears_ready(status)) warn_unless(manager_.ready(status));
  }

  Task<> report_end_of_default(std::string session_id, std::string address) {
    co_await supervisor_->sessions().ending.ended(std::move(session_id));
    log_line("the session 'default' was ended; no longer listening on " + address);
  }

  Task<> next_stop_signal() {
    int number = SIGHUP;
    while (number == SIGHUP) number = co_await signals_.next();
  }

  // Finishes when it is told to end.
  Task<> obey_signals() {
    // The next signal is obeyed even while a reload waits for the broker.
    Jobs reloads;
    while (true) {
      const int number = co_await signals_.next();
      if (number != SIGHUP) co_return;
      reloads.spawn(reloader_->reload_unasked());
    }
  }

  const ServeOptions& options_;
  const ConfigChoice& choice_;
  WaitingCommand command_;
  ServiceManager manager_;
  Signals signals_{{SIGTERM, SIGINT, SIGHUP}};
  std::unique_ptr<Reloader> reloader_;  // it outlives the requests that wait in it
  std::unique_ptr<Supervisor> supervisor_;
  std::optional<pid_t> successor_;
};

int serve(const ServeOptions& options, const CommonOptions& common) {
  DaemonFlags flags{.takes_over = options.takeover, .started = Clock::now()};
  auto config = load_config(common.config);
  if (!config) return report(config.error(), exit_usage);
  auto plan = options.exit.plan();
  if (!plan) return report(plan.error(), exit_usage);
  const auto state = common.state_directory();
  if (!state) return report(state.error(), exit_usage);
  for (const auto& warning : config->warnings) warn(warning);

  auto side = options.detach ? detach() : WaitingCommand();
  if (const int* status = std::get_if<int>(&side)) return *status;
  Loop loop;
  Daemon daemon(options, common.config, std::get<WaitingCommand>(std::move(side)));
  return loop.run(daemon.run(std::move(*config), *state, std::move(*plan), std::move(flags)));
}

}  // namespace

void add_serve_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<ServeOptions>();
  Command command = parent.subcommand("serve", "Run the proxy as a daemon");
  options->exit.add_listener_flags(command);
  command.option("--approval-scope", "NAME", options->approval_scope,
                 "Whose saved answers the session uses and adds to");
  command.flag("--takeover", options->takeover,
               "Replace the running daemon, which finishes its open flows and exits");
  command.flag("--detach", options->detach, "Return once it is ready, and go on in the background");
  common.add_policy_flags(command);
  command.action([options, &common] { return serve(*options, common); });
}

}  // namespace postern

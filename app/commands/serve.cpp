#include <csignal>

#include "app/commands/command.hpp"
#include "app/supervisor/host_exit.hpp"
#include "app/supervisor/supervisor.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/net/process.hpp"

namespace postern {
namespace {

constexpr const char* password_variable = "POSTERN_LISTEN_PASSWORD";

struct ServeOptions {
  std::string listen;
  std::string password_file;
  std::vector<std::string> sources;
  std::string proxy_url;
  std::string approval_scope = "default";
};

Result<std::optional<SecretInTransit>> read_password(const std::string& file) {
  std::string text;
  if (!file.empty()) {
    auto content = read_file(file, limits::secret_bytes);
    if (!content) return pass(content);
    text = std::move(*content);
    while (text.ends_with('\n') || text.ends_with('\r')) text.pop_back();
  } else if (const char* value = std::getenv(password_variable)) {
    text = value;
  } else {
    return std::nullopt;
  }
  // The programs that credential sources run have no use for it.
  ::unsetenv(password_variable);
  if (text.empty() || text.contains('\n')) {
    return fail("{} must hold a password, on one line", file.empty() ? password_variable : file);
  }
  return SecretInTransit{Secret::take(text)};
}

// Nothing if there is to be no listener.
Result<std::optional<HostExitPlan>> plan_listener(const ServeOptions& options) {
  if (options.listen.empty()) {
    if (options.password_file.empty() && options.sources.empty() && options.proxy_url.empty()) {
      return std::nullopt;
    }
    return fail("--password-file, --source and --proxy-url describe a listener; add --listen ADDR");
  }
  if (!options.proxy_url.empty() &&
      (!options.proxy_url.starts_with("http://") || options.proxy_url.contains('@'))) {
    return fail("--proxy-url must look like http://HOST:PORT");
  }
  ExitSettings settings{ExitKind::proxy};
  auto password = read_password(options.password_file);
  if (!password) return pass(password);
  settings.password = std::move(*password);
  for (const auto& text : options.sources) {
    const auto range = Cidr::parse(text);
    if (!range) return fail("--source: {}", range.error().message);
    settings.sources.push_back(*range);
  }
  auto plan = plan_host_exit(options.listen, std::move(settings));
  if (!plan) return pass(plan);
  return std::move(*plan);
}

std::vector<std::filesystem::path> ca_files(const Config& config) {
  if (!config.ca) return {};
  return {config.ca->certificate, config.ca->key};
}

class Daemon {
 public:
  Daemon(const ServeOptions& options, const ConfigChoice& choice)
      : options_(options), choice_(choice) {}

  Task<int> run(Config config, std::filesystem::path state, std::optional<HostExitPlan> plan) {
    auto started = co_await Supervisor::start(std::move(config), state, Supervisor::Mode::serve);
    if (!started) co_return report(started.error(), exit_failure);
    supervisor_ = std::move(*started);
    const auto served = co_await serve(std::move(plan));
    co_await supervisor_->stop();
    co_return served ? 0 : report(served.error(), exit_failure);
  }

 private:
  Task<Result<>> serve(std::optional<HostExitPlan> plan) {
    Jobs jobs;
    if (plan) {
      auto opened = co_await open_default_session(*plan);
      if (!opened) co_return pass(opened);
      jobs.spawn(close_listener_after(opened->id));
      report({"listening on " + listener_->address()}, 0);
    } else {
      report({"ready, with no listener; --listen ADDR opens one"}, 0);
    }
    const auto failure = co_await unless(supervisor_->failure(), obey_signals());
    if (failure) co_return std::unexpected(*failure);
    co_return {};
  }

  Task<Result<OpenedSession>> open_default_session(const HostExitPlan& plan) {
    auto listener = HostExit::open(plan);
    if (!listener) co_return pass(listener);
    listener_ = std::move(*listener);
    SessionRequest request{.name = "default", .approval_scope = options_.approval_scope};
    request.details["listen"] = listener_->address();
    request.proxy_url = options_.proxy_url.empty() ? listener_->proxy_url() : options_.proxy_url;
    request.exits.push_back(listener_->take_exit());
    co_return co_await supervisor_->open_session(std::move(request));
  }

  Task<> close_listener_after(std::string session_id) {
    co_await supervisor_->session_ended(std::move(session_id));
    const std::string address = listener_->address();
    listener_.reset();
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
  std::unique_ptr<HostExit> listener_;
};

int serve(const ServeOptions& options, const CommonOptions& common) {
  auto config = load_config(common.config);
  if (!config) return report(config.error(), exit_usage);
  auto plan = plan_listener(options);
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
  command.option("--listen", "ADDR", options->listen,
                 "Open the session 'default' on HOST:PORT, a port, or a Unix socket's path");
  command.option("--password-file", "FILE", options->password_file,
                 "Make clients give this password (or set POSTERN_LISTEN_PASSWORD)");
  command.option("--source", "CIDR", options->sources, "Take clients from this range only");
  command.option("--proxy-url", "URL", options->proxy_url,
                 "How sandboxes reach the listener, for 'session env'");
  command.option("--approval-scope", "NAME", options->approval_scope,
                 "Whose saved answers the session uses and adds to");
  common.add_policy_flags(command);
  command.action([options, &common] { return serve(*options, common); });
}

}  // namespace postern

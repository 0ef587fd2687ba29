#include "app/supervisor/supervisor.hpp"

#include "app/children/broker_setup.hpp"
#include "app/output/output.hpp"
#include "app/state/state_check.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/ssh_messages.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds ending_time{15};
constexpr std::chrono::seconds last_alerts_time{5};

// Empty for `run`, of which there may be any number, and for a successor, which is given it.
Result<UniqueFd> claim_state_directory(const StateDirectory& directory, ProcessMode mode,
                                       bool takes_over) {
  if (mode == ProcessMode::run) return UniqueFd();
  auto lock = directory.lock("serve", {});
  if (!lock || *lock || takes_over) return lock;
  return fail(
      "a daemon is already running on {}; stop it, replace it with --takeover, or give this one "
      "its own --state-dir",
      directory.path().native());
}

std::size_t most_workers(const Config& config, ProcessMode mode) {
  if (mode == ProcessMode::run) return 1;
  return config.daemon.workers.value_or(std::min(usable_cores(), max_workers));
}

}  // namespace

Task<Result<std::unique_ptr<Supervisor>>> Supervisor::start(Config config,
                                                            std::filesystem::path state_directory,
                                                            ProcessMode mode, DaemonFlags flags) {
  harden_process();
  auto directory = StateDirectory::open(state_directory);
  if (!directory) co_return pass(directory);
  auto claim = claim_state_directory(*directory, mode, flags.takes_over);
  if (!claim) co_return pass(claim);
  if (mode == ProcessMode::serve) {
    if (auto checked = check_stored_state(config, *directory); !checked) co_return pass(checked);
  }
  // Its headers may come from variables that are forgotten below.
  auto shipper = AuditShipper::open(config, *directory);
  if (!shipper) co_return pass(shipper);

  auto link = socket_pair();
  if (!link) co_return pass(link);
  auto broker = ChildProcess::start_broker(std::move(link->first));
  if (!broker) co_return pass(broker);
  forget_variables(config.secret_variables);
  auto proxy = ChildProcess::start_proxy(std::move(link->second));
  if (!proxy) co_return pass(proxy);
  // Most exits keep a descriptor here. Under `run`, the command would inherit the limit.
  if (mode == ProcessMode::serve) raise_descriptor_limit();

  std::unique_ptr<Supervisor> self(new Supervisor(std::move(config), std::move(*directory),
                                                  std::move(*claim), mode, std::move(*proxy),
                                                  std::move(*broker), std::move(*shipper)));
  if (mode == ProcessMode::serve) self->sessions_.configs.bound_memory_by_default();
  auto configured = co_await both(self->sessions_.configs.configure_proxy(self->config()),
                                  self->configure_broker());
  if (!configured) co_return pass(configured);
  auto opened = co_await self->open(std::move(flags));
  if (opened) co_return std::move(self);
  co_await self->stop();
  co_return pass(opened);
}

Supervisor::Supervisor(Config config, StateDirectory directory, UniqueFd claim, ProcessMode mode,
                       std::unique_ptr<ChildProcess> proxy, std::unique_ptr<ChildProcess> broker,
                       std::unique_ptr<AuditShipper> shipper)
    : mode_(mode),
      directory_(std::move(directory)),
      daemon_lock_(std::move(claim)),
      proxy_(std::move(proxy)),
      broker_(std::move(broker)),
      workers_(proxy_->channel(), broker_->channel(), most_workers(config, mode)),
      sessions_(std::move(config), directory_, workers_, broker_->channel(), broker_->pid()),
      shipper_(std::move(shipper)) {
  if (!shipper_) return;
  // The terminal of a `run` belongs to its command.
  shipper_->start(mode == ProcessMode::run ? AuditShipper::Outages::silent
                                           : AuditShipper::Outages::reported);
}

Task<Result<>> Supervisor::configure_broker() {
  auto pending =
      mode_ == ProcessMode::serve
          ? set_up_daemon_broker(broker_->channel(), config(), directory_)
          : set_up_broker(broker_->channel(), broker_configuration(config(), directory_));
  auto certificate = co_await pending;
  if (!certificate) co_return pass(certificate);
  environments_.emplace(directory_, std::move(*certificate), config().network, mode_);
  co_return co_await environments_->learn_ssh_host_keys(broker_->channel());
}

std::string Supervisor::known_hosts(const std::string& session_id) {
  const SupervisedSession* session = sessions_.table.find(session_id);
  if (session == nullptr) return "";
  return environments_->known_hosts(sessions_.provisions.terms_of(*session));
}

Task<Result<std::string>> Supervisor::git_signing_key(std::string session_id) {
  const ShowGitSigningKey message{std::move(session_id)};
  auto key = co_await broker_->channel().call(message);
  if (!key) co_return pass(key);
  co_return std::move(key->lines.at(0));
}

void Supervisor::prepare_for_sessions() {
  workers_.serve<GetSandboxSetup>([this](GetSandboxSetup message, const Descriptors& /*fds*/) {
    return environments_->sandbox_setup(sessions_.table, sessions_.provisions,
                                        std::move(message.session_id));
  });
  if (directory_.has_watcher()) questions_.expect_approver();
  const bool rotates = mode_ == ProcessMode::serve && !config().ca;
  if (rotates) {
    rotation_.emplace(directory_, workers_, broker_->channel(), *environments_,
                      sessions_.table.events());
  }
  api_.emplace(sessions_, questions_, *environments_, rotation_ ? &*rotation_ : nullptr, mode_);
  if (shipper_) api_->report_on(shipper_->status());
  control_.emplace(*api_);
}

Result<> Supervisor::keep_ca() {
  // Sandboxes may have mounted the files of a CA that has since been replaced.
  if (auto written = environments_->write_trust_files(); !written) return written;
  return rotation_ ? rotation_->resume() : Result<>();
}

// These come before the sessions, so that an address that is taken disturbs none of them.
Result<> Supervisor::open_daemon_sockets(LentControlSockets& lent) {
  if (auto opened = control_->open_configured(config().daemon, lent); !opened) return opened;
  if (const auto metrics = metrics_endpoint()) workers_.change_own_sockets({*metrics}, {});
  if (!config().kubernetes) {
    succession_.emplace(parts());
    return {};
  }
  auto agent = NodeAgent::open(sessions_, directory_);
  if (!agent) return pass(agent);
  node_ = std::move(*agent);
  api_->report_on(node_->status());
  return {};
}

Task<Result<>> Supervisor::open_daemon(std::optional<SessionRequest> from_flags) {
  LentControlSockets none;
  if (auto kept = keep_ca(); !kept) co_return kept;
  co_await sessions_.ending.remove_stray_namespaces();
  if (auto opened = open_daemon_sockets(none); !opened) co_return opened;
  if (auto loaded = sessions_.provisions.tenants.load(); !loaded) co_return loaded;
  auto resumed = co_await sessions_.resuming.resume_all(std::move(from_flags));
  if (!resumed) co_return resumed;
  co_return control_->open_own(directory_, none);
}

Task<Result<>> Supervisor::take_over(DaemonFlags flags) {
  // Pods would be turned away until it had listed them.
  if (config().kubernetes) co_return fail("{}", cannot_hand_over);
  takeover_.emplace(parts(), flags.started);
  auto done = co_await takeover_->greet();
  if (done) done = open_daemon_sockets(takeover_->control_sockets());
  if (done) done = control_->open_own(directory_, takeover_->control_sockets());
  if (!done) co_return done;
  const pid_t predecessor = takeover_->predecessor();
  done = co_await takeover_->take_sessions(std::move(flags.session));
  if (!done) co_return done;
  log_line(fmt::format("took over from the daemon {}", predecessor));
  // Nobody else serves any more, so nothing may stop this daemon now.
  if (const auto kept = keep_ca(); !kept) warn(kept.error().message);
  co_await sessions_.ending.remove_stray_namespaces();
  const auto resumed = co_await sessions_.resuming.resume_all(std::nullopt);
  if (!resumed) warn(resumed.error().message);
  chores_.spawn(takeover_->store_sessions());
  co_return {};
}

Task<Result<>> Supervisor::open(DaemonFlags flags) {
  prepare_for_sessions();
  Result<> opened;
  if (mode_ == ProcessMode::run) {
    LentControlSockets none;
    opened = control_->open_own(directory_, none);
  } else if (daemon_lock_) {
    opened = co_await open_daemon(std::move(flags.session));
  } else {
    opened = co_await take_over(std::move(flags));
    if (!opened) co_return fail("the running daemon was not replaced: {}", opened.error().message);
  }
  if (!opened) co_return opened;
  control_->begin_serving();
  if (node_) node_->start();
  if (!succession_) co_return {};
  if (const auto listening = succession_->listen(); !listening) {
    warn("no successor can take over from this daemon: " + listening.error().message);
  }
  co_return {};
}

Task<pid_t> Supervisor::handed_over() {
  if (!succession_) co_await forever();
  const pid_t successor = co_await succession_->handed_over();
  if (rotation_) rotation_->leave_to_successor();
  if (shipper_) shipper_->leave_to_successor();
  co_return successor;
}

Task<Result<>> Supervisor::reload(Result<Config> next) {
  Result<> reloaded;
  if (next) {
    reloaded = co_await sessions_.configs.reload(std::move(*next));
  } else {
    reloaded = pass(next);
  }
  hooks_.follow_config();
  if (reloaded && shipper_) shipper_->follow(config());
  if (reloaded && mode_ == ProcessMode::serve) {
    // Sandboxes may have mounted these, and `network.ca_file` is part of them.
    if (auto written = environments_->write_trust_files(); !written) warn(written.error().message);
  }
  sessions_.table.events().publish("config_reloaded", {{"time", to_json(format_time(wall_now()))},
                                                       {"result", reloaded ? "ok" : "failed"}});
  questions_.refuse_unattended();
  co_return reloaded;
}

Task<> Supervisor::drain() {
  if (node_) node_->stop_listening();
  if (succession_) succession_->stop_listening();
  return sessions_.ending.drain();
}

Task<> Supervisor::stop() {
  if (succession_) {
    succession_->stop_listening();
    co_await within(ending_time, succession_->end_sessions());
  }
  co_await within(ending_time, sessions_.ending.end_all());
  if (node_) co_await within(ending_time, node_->settled());
  co_await within(last_alerts_time, hooks_.settled());
  if (control_) control_->close();
  proxy_->hang_up();
  broker_->hang_up();
  co_await proxy_->wait();
  co_await broker_->wait();
  if (shipper_) co_await shipper_->finish();
}

}  // namespace postern

#include "app/supervisor/supervisor.hpp"

#include "app/audit/shipper.hpp"
#include "app/children/broker_setup.hpp"
#include "app/children/children.hpp"
#include "app/control/api.hpp"
#include "app/control/server.hpp"
#include "app/kubernetes/node_agent.hpp"
#include "app/questions/hooks.hpp"
#include "app/questions/question_board.hpp"
#include "app/sessions/session_environment.hpp"
#include "app/state/state_check.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds ending_time{15};
constexpr std::chrono::seconds last_alerts_time{5};

// Empty for `run`, of which there may be any number.
Result<UniqueFd> claim_state_directory(const StateDirectory& directory, ProcessMode mode) {
  if (mode == ProcessMode::run) return UniqueFd();
  auto lock = directory.lock("serve", {});
  if (!lock || *lock) return lock;
  return fail("a daemon is already running on {}; stop it, or give this one its own --state-dir",
              directory.path().native());
}

std::size_t most_workers(const Config& config, ProcessMode mode) {
  if (mode == ProcessMode::run) return 1;
  return config.daemon.workers.value_or(std::min(usable_cores(), max_workers));
}

}  // namespace

class Supervisor::State {
 public:
  State(Config config, StateDirectory state_directory, UniqueFd claim, ProcessMode mode,
        std::unique_ptr<ChildProcess> proxy_process, std::unique_ptr<ChildProcess> broker_process)
      : directory(std::move(state_directory)),
        daemon_lock(std::move(claim)),
        proxy(std::move(proxy_process)),
        broker(std::move(broker_process)),
        workers(proxy->channel(), broker->channel(), most_workers(config, mode)),
        sessions(std::move(config), directory, workers, broker->channel(), broker->pid()),
        questions(sessions.table, sessions.provisions, sessions.policies, workers) {}

  Task<Result<>> configure_broker(ProcessMode mode) {
    auto pending =
        mode == ProcessMode::serve
            ? set_up_daemon_broker(broker->channel(), sessions.provisions.config, directory)
            : set_up_broker(broker->channel(),
                            broker_configuration(sessions.provisions.config, directory));
    auto certificate = co_await pending;
    if (!certificate) co_return pass(certificate);
    ca_certificate_pem = std::move(*certificate);
    co_return {};
  }

  Result<> prepare_for_sessions(ProcessMode mode) {
    environments.emplace(directory, ca_certificate_pem, mode);
    // Sandboxes may have mounted the files of a CA that has since been replaced.
    if (mode == ProcessMode::serve) {
      if (auto written = environments->write_trust_files(); !written) return written;
    }
    workers.serve<GetSandboxSetup>([this](GetSandboxSetup message, const Descriptors& /*fds*/) {
      return environments->sandbox_setup(sessions.table, sessions.provisions,
                                         std::move(message.session_id));
    });
    if (directory.has_watcher()) questions.expect_approver();
    const bool rotates = mode == ProcessMode::serve && !sessions.provisions.config.ca;
    if (rotates) {
      rotation.emplace(directory, workers, broker->channel(), *environments,
                       sessions.table.events());
      if (auto resumed = rotation->resume(); !resumed) return resumed;
    }
    api.emplace(sessions, questions, *environments, rotation ? &*rotation : nullptr, mode);
    return {};
  }

  // These come before the sessions, so that an address that is taken disturbs none of them.
  Result<> open_daemon_sockets(ControlApi& routes) {
    const DaemonConfig& settings = sessions.provisions.config.daemon;
    if (settings.metrics) {
      auto server = ControlServer::start_public(*settings.metrics, routes);
      if (!server) return pass(server);
      metrics = std::move(*server);
      sessions.proxy.change_own_sockets({metrics->endpoint().value_or(*settings.metrics)}, {});
    }
    if (settings.control_socket) {
      auto server =
          ControlServer::start_at(*settings.control_socket, settings.control_group, routes);
      if (!server) return pass(server);
      shared_control = std::move(*server);
    }
    if (sessions.provisions.config.kubernetes) {
      auto agent = NodeAgent::open(sessions, directory);
      if (!agent) return pass(agent);
      node = std::move(*agent);
      routes.report_on(node->status());
    }
    return {};
  }

  Task<Result<>> open(ProcessMode mode, std::optional<SessionRequest> from_flags) {
    if (auto prepared = prepare_for_sessions(mode); !prepared) co_return prepared;
    if (mode == ProcessMode::serve) {
      if (auto opened = open_daemon_sockets(*api); !opened) co_return opened;
      if (auto loaded = sessions.provisions.tenants.load(); !loaded) co_return loaded;
      auto resumed = co_await sessions.resuming.resume_all(std::move(from_flags));
      if (!resumed) co_return resumed;
    }
    auto server = ControlServer::start(directory, *api);
    if (!server) co_return pass(server);
    control = std::move(*server);
    for (ControlServer* each : {control.get(), shared_control.get(), metrics.get()}) {
      if (each != nullptr) each->begin_serving();
    }
    if (node) node->start();
    co_return {};
  }

  void start_shipping(std::unique_ptr<AuditShipper> opened, ProcessMode mode) {
    shipper = std::move(opened);
    if (!shipper) return;
    // The terminal of a `run` belongs to its command.
    shipper->start(mode == ProcessMode::run ? AuditShipper::Outages::silent
                                            : AuditShipper::Outages::reported);
  }

  StateDirectory directory;
  UniqueFd daemon_lock;
  std::unique_ptr<ChildProcess> proxy;
  std::unique_ptr<ChildProcess> broker;
  std::string ca_certificate_pem;
  ProxyWorkers workers;
  Sessions sessions;
  QuestionBoard questions;
  HookRunner hooks{sessions.table, sessions.provisions.config, questions};
  std::optional<SessionEnvironments> environments;
  std::optional<CaRotation> rotation;
  std::unique_ptr<NodeAgent> node;
  std::optional<ControlApi> api;
  std::unique_ptr<ControlServer> control;
  std::unique_ptr<ControlServer> shared_control;
  std::unique_ptr<ControlServer> metrics;
  std::unique_ptr<AuditShipper> shipper;
};

Task<Result<std::unique_ptr<Supervisor>>> Supervisor::start(
    Config config, std::filesystem::path state_directory, ProcessMode mode,
    std::optional<SessionRequest> from_flags) {
  harden_process();
  auto directory = StateDirectory::open(state_directory);
  if (!directory) co_return pass(directory);
  auto claim = claim_state_directory(*directory, mode);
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

  auto state = std::make_unique<State>(std::move(config), std::move(*directory), std::move(*claim),
                                       mode, std::move(*proxy), std::move(*broker));
  state->start_shipping(std::move(*shipper), mode);
  auto configured =
      co_await both(state->sessions.configs.configure_proxy(state->sessions.provisions.config),
                    state->configure_broker(mode));
  if (!configured) co_return pass(configured);
  auto opened = co_await state->open(mode, std::move(from_flags));
  std::unique_ptr<Supervisor> supervisor(new Supervisor(std::move(state)));
  if (opened) co_return std::move(supervisor);
  co_await supervisor->stop();
  co_return pass(opened);
}

Supervisor::Supervisor(std::unique_ptr<State> state) : state_(std::move(state)) {}

Supervisor::~Supervisor() = default;

const Config& Supervisor::config() const {
  return state_->sessions.provisions.config;
}

const std::string& Supervisor::ca_certificate_pem() const {
  return state_->environments ? state_->environments->ca_pem() : state_->ca_certificate_pem;
}

std::optional<OpenedSession> Supervisor::session_named(std::string_view name) const {
  const SupervisedSession* session = state_->sessions.table.find_by_name(name);
  if (session == nullptr) return std::nullopt;
  return OpenedSession{session->id, session->credentials.enabled_placeholders(), session->details};
}

std::optional<Endpoint> Supervisor::metrics_endpoint() const {
  return state_->metrics ? state_->metrics->endpoint() : std::nullopt;
}

std::optional<Endpoint> Supervisor::pod_endpoint() const {
  return state_->node ? std::optional(state_->node->endpoint()) : std::nullopt;
}

Task<Result<OpenedSession>> Supervisor::open_session(SessionRequest request) {
  return state_->sessions.opening.open(std::move(request));
}

Task<Result<SessionSummary>> Supervisor::end_session(std::string id) {
  return state_->sessions.ending.end(std::move(id));
}

Task<> Supervisor::session_ended(std::string id) {
  return state_->sessions.ending.ended(std::move(id));
}

void Supervisor::add_approver(Approver& approver) {
  state_->questions.subscribe(approver, QuestionBoard::Role::approver);
}

void Supervisor::remove_approver(Approver& approver) {
  state_->questions.unsubscribe(approver);
}

Task<Result<>> Supervisor::answer(std::string question_id, Answer answer, bool read_only,
                                  std::string by) {
  auto answered =
      co_await state_->questions.answer(std::move(question_id), answer, read_only, std::move(by));
  if (!answered) co_return pass(answered);
  if (answered->save_failure) co_return std::unexpected(*answered->save_failure);
  co_return {};
}

Task<Result<>> Supervisor::reload(Result<Config> config) {
  Result<> reloaded;
  if (config) {
    reloaded = co_await state_->sessions.configs.reload(std::move(*config));
  } else {
    reloaded = pass(config);
  }
  state_->hooks.follow_config();
  state_->sessions.table.events().publish(
      "config_reloaded",
      {{"time", to_json(format_time(wall_now()))}, {"result", reloaded ? "ok" : "failed"}});
  state_->questions.refuse_unattended();
  co_return reloaded;
}

Task<Error> Supervisor::failure() {
  return race(state_->workers.failure(), state_->broker->failure());
}

Task<> Supervisor::drain() {
  if (state_->node) state_->node->stop_listening();
  return state_->sessions.ending.drain();
}

Task<> Supervisor::stop() {
  co_await within(ending_time, state_->sessions.ending.end_all());
  if (state_->node) co_await within(ending_time, state_->node->settled());
  co_await within(last_alerts_time, state_->hooks.settled());
  state_->control.reset();
  state_->shared_control.reset();
  state_->metrics.reset();
  state_->proxy->hang_up();
  state_->broker->hang_up();
  co_await state_->proxy->wait();
  co_await state_->broker->wait();
  if (state_->shipper) co_await state_->shipper->finish();
}

}  // namespace postern

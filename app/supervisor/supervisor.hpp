// The trusted process: starts the broker and the proxy, opens sessions, and serves the control
// socket.
#pragma once

#include "app/audit/shipper.hpp"
#include "app/children/children.hpp"
#include "app/kubernetes/node_agent.hpp"
#include "app/questions/hooks.hpp"
#include "app/takeover/succession.hpp"
#include "app/takeover/takeover.hpp"

namespace postern {

struct DaemonFlags {
  std::optional<SessionRequest> session;
  bool takes_over = false;    // from a daemon that is running, if one is
  Clock::time_point started;  // before the config was read
};

class Supervisor {
 public:
  // A daemon opens its stored sessions, and that of its flags, before its control socket.
  static Task<Result<std::unique_ptr<Supervisor>>> start(Config config,
                                                         std::filesystem::path state_directory,
                                                         ProcessMode mode, DaemonFlags flags = {});

  Sessions& sessions() { return sessions_; }
  ProxyWorkers& proxy() { return workers_; }
  QuestionBoard& questions() { return questions_; }
  const Config& config() const { return sessions_.provisions.config; }
  std::string ca_certificate_pem() const { return environments_->trusted_pem(); }
  std::string known_hosts(const std::string& session_id);
  // As `TYPE BASE64`.
  Task<Result<std::string>> git_signing_key(std::string session_id);
  // With the ports that they really got.
  std::optional<Endpoint> metrics_endpoint() const { return control_->metrics_endpoint(); }
  std::optional<Endpoint> pod_endpoint() const {
    return node_ ? std::optional(node_->endpoint()) : std::nullopt;
  }

  void control_run(RunControl* run) { api_->control_run(run); }
  void reload_by(ControlApi::Reload reload) { api_->reload_by(std::move(reload)); }
  // Before the config is read again.
  void expect_reload() {
    if (succession_) succession_->outdate_successors();
  }
  // A failure changes nothing. A config that could not be read is only reported.
  Task<Result<>> reload(Result<Config> next);

  // Finishes when the proxy or the broker has died.
  Task<Error> failure() { return race(workers_.failure(), broker_->channel().closed()); }
  // Finishes when a successor has taken over, and gives its pid.
  Task<pid_t> handed_over();
  // From then on.
  Task<Result<>> last_flows_finished() { return succession_->flows_finished(); }
  // Closes every exit, and finishes when the open flows are over.
  Task<> drain();
  // Ends what is still open, and waits for both processes.
  Task<> stop();

 private:
  Supervisor(Config config, StateDirectory directory, UniqueFd claim, ProcessMode mode,
             std::unique_ptr<ChildProcess> proxy, std::unique_ptr<ChildProcess> broker,
             std::unique_ptr<AuditShipper> shipper);
  Task<Result<>> configure_broker();
  void prepare_for_sessions();
  Result<> keep_ca();
  Result<> open_daemon_sockets(LentControlSockets& lent);
  Task<Result<>> open_daemon(std::optional<SessionRequest> from_flags);
  Task<Result<>> take_over(DaemonFlags flags);
  Task<Result<>> open(DaemonFlags flags);
  DaemonParts parts() { return {sessions_, questions_, *control_, daemon_lock_}; }

  ProcessMode mode_;
  StateDirectory directory_;
  UniqueFd daemon_lock_;
  std::unique_ptr<ChildProcess> proxy_;
  std::unique_ptr<ChildProcess> broker_;
  ProxyWorkers workers_;
  Sessions sessions_;
  QuestionBoard questions_{sessions_.table, sessions_.provisions, sessions_.policies,
                           sessions_.workspaces, workers_};
  HookRunner hooks_{sessions_.table, config(), questions_};
  std::optional<SessionEnvironments> environments_;
  std::optional<CaRotation> rotation_;
  std::unique_ptr<NodeAgent> node_;
  std::optional<ControlApi> api_;
  std::optional<ControlSockets> control_;
  std::optional<Takeover> takeover_;
  std::optional<Succession> succession_;
  std::unique_ptr<AuditShipper> shipper_;
  Jobs chores_;
};

}  // namespace postern

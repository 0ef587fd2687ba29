// The trusted process: starts the broker and the proxy, opens sessions, and serves the control
// socket.
#pragma once

#include "app/audit/shipper.hpp"
#include "app/children/children.hpp"
#include "app/control/server.hpp"
#include "app/kubernetes/node_agent.hpp"
#include "app/questions/hooks.hpp"

namespace postern {

class Supervisor {
 public:
  // A daemon opens its stored sessions, and `from_flags`, before its control socket.
  static Task<Result<std::unique_ptr<Supervisor>>> start(
      Config config, std::filesystem::path state_directory, ProcessMode mode,
      std::optional<SessionRequest> from_flags = std::nullopt);

  Sessions& sessions() { return sessions_; }
  ProxyWorkers& proxy() { return workers_; }
  QuestionBoard& questions() { return questions_; }
  const Config& config() const { return sessions_.provisions.config; }
  std::string ca_certificate_pem() const { return environments_->trusted_pem(); }
  std::string known_hosts(const std::string& session_id);
  // As `TYPE BASE64`.
  Task<Result<std::string>> git_signing_key(std::string session_id);
  // With the ports that they really got.
  std::optional<Endpoint> metrics_endpoint() const {
    return metrics_ ? metrics_->endpoint() : std::nullopt;
  }
  std::optional<Endpoint> pod_endpoint() const {
    return node_ ? std::optional(node_->endpoint()) : std::nullopt;
  }

  void control_run(RunControl* run) { api_->control_run(run); }
  // A failure changes nothing. A config that could not be read is only reported.
  Task<Result<>> reload(Result<Config> next);

  // Finishes when the proxy or the broker has died.
  Task<Error> failure() { return race(workers_.failure(), broker_->channel().closed()); }
  // Closes every exit, and finishes when the open flows are over.
  Task<> drain();
  // Ends what is still open, and waits for both processes.
  Task<> stop();

 private:
  Supervisor(Config config, StateDirectory directory, UniqueFd claim, ProcessMode mode,
             std::unique_ptr<ChildProcess> proxy, std::unique_ptr<ChildProcess> broker,
             std::unique_ptr<AuditShipper> shipper);
  Task<Result<>> configure_broker();
  Result<> prepare_for_sessions();
  Result<> open_daemon_sockets(ControlApi& routes);
  Task<Result<>> open(std::optional<SessionRequest> from_flags);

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
  std::unique_ptr<ControlServer> control_;
  std::unique_ptr<ControlServer> shared_control_;
  std::unique_ptr<ControlServer> metrics_;
  std::unique_ptr<AuditShipper> shipper_;
};

}  // namespace postern

// Changes a run while its sandbox stands.
#pragma once

#include "app/control/run_control.hpp"
#include "app/run/live/further_commands.hpp"
#include "app/run/live/run_ports.hpp"
#include "app/run/sandboxed_run.hpp"
#include "app/supervisor/supervisor.hpp"
#include "sandbox-glue/view/view.hpp"

namespace postern {

// It must outlive the supervisor's control socket, whose requests may be waiting in here.
class LiveRun final : public RunControl {
 public:
  LiveRun(const RunRequest& request, Supervisor& supervisor, RunSession& session, RunPorts& ports)
      : request_(request), supervisor_(supervisor), session_(session), ports_(ports) {}

  struct Parts {
    Sandbox& sandbox;
    view::View& view;
    view::ViewRequest view_request;  // from which that was made
    std::vector<std::string> environment;
  };
  // Takes changes until it is cancelled, which must be before the parts go.
  Task<> serve(Parts parts);

  Task<Result<std::filesystem::path>> exec(std::vector<std::string> command, std::string term,
                                           std::string by) override;
  Change mount(std::filesystem::path path, bool writable, std::string by) override;
  Change publish(PublishedPort port, std::string by) override;
  Change unpublish(std::optional<std::uint16_t> on_host, std::uint16_t in_sandbox,
                   std::string by) override;
  Change open_host_port(HostPort port, std::string by) override;
  Change close_host_port(std::uint16_t port, std::string by) override;
  Change reload(std::string by) override;

 private:
  // What gives goes one at a time. What takes away waits for nothing.
  template <class T>
  Task<Result<T>> in_turn(Task<Result<T>> change);
  Change mount_now(std::filesystem::path path, bool writable, std::string by);
  Change publish_now(PublishedPort port, std::string by);
  Change open_host_port_now(HostPort port, std::string by);
  Change reload_now(std::string by);
  Task<Result<Config>> read_config_again();
  Task<> close_dropped_ports(const SandboxPorts& wanted, std::string by, api::RunChanged& changed);
  Task<> open_new_ports(const SandboxPorts& wanted, std::string by, api::RunChanged& changed);
  Task<> mount_new_paths(const SandboxConfig& wanted, std::string by, api::RunChanged& changed);

  const RunRequest& request_;
  Supervisor& supervisor_;
  RunSession& session_;
  RunPorts& ports_;
  FurtherCommands commands_{session_};
  std::optional<Parts> parts_;
  SandboxConfig applied_ =
      request_.config.sandbox;  // the ports and paths that the config has given
  std::vector<std::string> mounted_;
  bool is_busy_ = false;
  Signal turn_over_;
};

}  // namespace postern

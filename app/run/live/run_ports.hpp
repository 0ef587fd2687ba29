// The open ports between a run's sandbox and the host.
#pragma once

#include "app/config/ports.hpp"
#include "app/run/live/run_session.hpp"
#include "sandbox-glue/network/ports.hpp"

namespace postern {

// Whether it is open only for what a preset's own rules allow there.
bool is_gateway(const HostPort& port);

// The calls that give must not overlap. Those that take away may come at any time.
class RunPorts {
 public:
  // `network` must outlive this.
  explicit RunPorts(const SandboxNetwork& network) : network_(network) {}

  // Listens on the first ones, and gives the session its part.
  Result<> prepare(const SandboxPorts& ports, SessionRequest& session);
  // Once the session is open. It must outlive this.
  Task<Result<>> start(RunSession& session);
  // For good.
  void stop_publishing();

  // Gives the host's port.
  Task<Result<std::uint16_t>> publish(PublishedPort port, std::string by);
  Task<Result<>> unpublish(std::optional<std::uint16_t> on_host, std::uint16_t in_sandbox,
                           std::string by);
  Task<Result<>> open_host_port(HostPort port, std::string by);
  Task<Result<>> close_host_port(std::uint16_t port, std::string by);

  // Whether it is one end of any of them.
  bool names(std::uint16_t port) const;

 private:
  struct Published {
    PublishedPort asked;
    std::uint16_t on_host;
    UniqueFd listener;  // until it is served
    std::unique_ptr<Jobs> server;
  };

  static Result<Published> listen_on_host(PublishedPort port);
  void serve(Published& port);
  Task<Result<>> hand_over(std::uint16_t port, Descriptors listeners);
  SandboxPorts present() const;
  std::map<std::string, std::string> details() const;
  void show() const;

  const SandboxNetwork& network_;
  RunSession* session_ = nullptr;
  Publisher publisher_{network_};
  std::list<Published> published_;
  std::vector<HostPort> host_ports_;
  std::vector<Descriptors> first_host_listeners_;  // until the start
  bool is_stopped_ = false;
};

}  // namespace postern

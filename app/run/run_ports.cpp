#include "app/run/run_ports.hpp"

#include <netinet/in.h>

#include "app/output/output.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {

Result<> RunPorts::open(const SandboxPorts& ports, SessionRequest& session) {
  ports_ = ports;
  std::vector<std::uint16_t> numbers;
  numbers.reserve(ports_.of_host.size());
  for (const auto& port : ports_.of_host) numbers.push_back(port.number);
  auto inside = listen_in_sandbox(network_, numbers);
  if (!inside) return fail("--host-port: {}", inside.error().message);
  for (UniqueFd& listener : *inside) {
    session.exits.push_back({.settings = {ExitKind::capture}, .socket = std::move(listener)});
  }
  for (auto& port : ports_.published) {
    auto listener = listen_tcp({IpAddress::from_v4(INADDR_LOOPBACK), port.on_host});
    if (!listener) return fail("--publish: {}", listener.error().message);
    if (const auto chosen = local_endpoint(listener->get()); chosen && port.on_host == 0) {
      port.on_host = chosen->port;
      log_line(fmt::format("port {} is published on {}", port.in_sandbox, chosen->to_string()));
    }
    published_listeners_.push_back(std::move(*listener));
    auto& list = session.details["published"];
    list += fmt::format("{}{}:{}", list.empty() ? "" : " ", port.on_host, port.in_sandbox);
  }
  return {};
}

Task<> RunPorts::serve() {
  Publisher publisher(network_);
  Jobs servers;
  for (std::size_t index = 0; index < published_listeners_.size(); ++index) {
    servers.spawn(publisher.serve(std::move(published_listeners_[index]),
                                  ports_.published[index].in_sandbox));
  }
  co_await forever();
}

}  // namespace postern

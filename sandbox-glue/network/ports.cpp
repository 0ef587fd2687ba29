#include "sandbox-glue/network/ports.hpp"

#include <netinet/in.h>
#include <sched.h>

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/io/relay.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

constexpr std::size_t max_published_connections = 256;

// A socket stays in the network in which it was made, whoever holds it.
Result<std::vector<UniqueFd>> sockets_of_sandbox(const SandboxNetwork& network, std::size_t count,
                                                 const std::function<Result<UniqueFd>()>& make) {
  auto job = NamespaceJob::start([&](const NamespaceJob::Finish& finish) -> Error {
    if (::setns(network.user_namespace.get(), CLONE_NEWUSER) != 0 ||
        ::setns(network.network_namespace.get(), CLONE_NEWNET) != 0) {
      return fail_errno("cannot enter the sandbox's network").error();
    }
    NamespaceJob::Outcome outcome;
    for (std::size_t index = 0; index < count; ++index) {
      auto socket = make();
      if (!socket) return socket.error();
      outcome.descriptors.push_back(std::move(*socket));
    }
    finish(outcome);
    return {};
  });
  if (!job) return pass(job);
  auto outcome = (*job)->outcome();
  if (!outcome) return pass(outcome);
  if (outcome->descriptors.size() != count) return fail("too many open files; raise `ulimit -n`");
  return std::move(outcome->descriptors);
}

Task<bool> connect_spare_socket(int socket, Endpoint endpoint) {
  Watch watch(socket);
  SocketAddress address(endpoint);
  while (::connect(socket, address.get(), address.length) != 0 && errno != EISCONN) {
    if (errno != EINPROGRESS && errno != EALREADY) co_return false;
    co_await watch.writable();
  }
  co_return true;
}

}  // namespace

Result<std::vector<UniqueFd>> listen_in_sandbox(const SandboxNetwork& network, std::uint16_t port) {
  const auto listen_on = [&](const IpAddress& address) {
    return sockets_of_sandbox(network, 1, [&] { return listen_tcp({address, port}); });
  };
  auto listeners = listen_on(IpAddress::from_v4(INADDR_LOOPBACK));
  if (!listeners) return listeners;
  // A kernel may have no IPv6.
  if (auto more = listen_on(IpAddress::parse("::1").value())) {
    std::ranges::move(*more, std::back_inserter(*listeners));
  }
  return listeners;
}

Result<UniqueFd> Publisher::take_socket(int family) {
  auto& spare = family == AF_INET ? spare_ipv4_ : spare_ipv6_;
  if (spare.empty()) {
    auto made = sockets_of_sandbox(network_, max_passed_fds, [family] {
      UniqueFd socket(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
      return socket ? Result<UniqueFd>(std::move(socket)) : fail_errno("cannot make a socket");
    });
    if (!made) return pass(made);
    spare = std::move(*made);
  }
  UniqueFd socket = std::move(spare.back());
  spare.pop_back();
  return socket;
}

Task<> Publisher::carry(UniqueFd client, std::uint16_t port) {
  Socket outside(std::move(client));
  // A server that listens on `localhost` may have only the IPv6 address.
  for (const int family : {AF_INET, AF_INET6}) {
    auto socket = take_socket(family);
    if (!socket) continue;
    const Endpoint server{*IpAddress::parse(family == AF_INET ? "127.0.0.1" : "::1"), port};
    const auto connected =
        co_await within(limits::connect_time, connect_spare_socket(socket->get(), server));
    if (!connected.value_or(false)) continue;
    // With no server there, the kernel can join a socket to itself.
    if (local_endpoint(socket->get()) == server) continue;
    Socket inside(std::move(*socket));
    Traffic traffic;
    // A failure reaches both ends as a reset.
    std::ignore = co_await relay(inside, outside, traffic);
    co_return;
  }
  outside.reset_on_close();
}

Task<> Publisher::serve(UniqueFd listener, std::uint16_t sandbox_port) {
  Listener accepting(std::move(listener));
  Jobs connections;
  while (true) {
    UniqueFd client = co_await accepting.accept();
    if (connections.size() < max_published_connections) {
      connections.spawn(carry(std::move(client), sandbox_port));
    }
  }
}

}  // namespace postern

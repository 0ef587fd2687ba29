#include "sandbox-glue/network/sandbox_network.hpp"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>

#include <tuple>

#include "proxy/io/sockets.hpp"
#include "sandbox-glue/launch/cures.hpp"
#include "sandbox-glue/network/refusals.hpp"

namespace postern {
namespace {

// The order in which the job hands its descriptors over.
enum NetworkSlot : std::size_t {
  user_namespace_slot,
  network_namespace_slot,
  proxy_slot,
  diagnostics_slot,
  refusals_slot,
  ipv6_refusals_slot,
  capture_slot,
  dns_udp_slot,
  dns_tcp_slot,
};

Result<> enter_new_namespaces() {
  const auto users = fmt::format("{0} {0} 1", ::geteuid());
  const auto groups = fmt::format("{0} {0} 1", ::getegid());
  if (::unshare(CLONE_NEWUSER) != 0) return fail_errno("cannot make a user namespace");
  auto done = write_kernel_setting("/proc/self/setgroups", "deny");
  if (done) done = write_kernel_setting("/proc/self/uid_map", users);
  if (done) done = write_kernel_setting("/proc/self/gid_map", groups);
  if (!done) return done;
  if (::unshare(CLONE_NEWNET) != 0) return fail_errno("cannot make a network namespace");
  // Lets a dev server have port 80. A container may keep /proc/sys read-only.
  std::ignore = write_kernel_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
  return bring_loopback_up();
}

Error make_sandbox_network(bool capture, const NamespaceJob::Finish& finish) {
  // The limits that matter are those of the namespace that this process is about to leave.
  const auto cure = namespace_cure();
  if (const auto entered = enter_new_namespaces(); !entered) {
    return {fmt::format("{}\n{}", entered.error().message, cure)};
  }
  NamespaceJob::Outcome outcome;
  for (const char* path : {"/proc/self/ns/user", "/proc/self/ns/net"}) {
    if (!outcome.descriptors.emplace_back(::open(path, O_RDONLY | O_CLOEXEC))) {
      return fail_errno("cannot open {}", path).error();
    }
  }
  auto proxy = listen_tcp({IpAddress::from_v4(INADDR_LOOPBACK), sandbox_proxy_port});
  if (!proxy) return proxy.error();
  outcome.descriptors.push_back(std::move(*proxy));
  // A kernel that has no such sockets only names no programs, so any descriptor may fill the slot.
  const int diagnostics = ::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  outcome.descriptors.emplace_back(diagnostics >= 0 ? diagnostics : ::open("/dev/null", O_RDONLY));
  for (const int family : {AF_INET, AF_INET6}) {
    if (!outcome.descriptors.emplace_back(watch_refusals(family))) {
      return fail_errno("cannot make a socket").error();
    }
  }
  if (!capture) finish(outcome);

  auto netfilter = NetlinkSocket::open(NETLINK_NETFILTER);
  auto sockets = netfilter ? capture_own_traffic(*netfilter) : pass(netfilter);
  if (sockets) {
    for (UniqueFd* socket : {&sockets->tcp, &sockets->dns_udp, &sockets->dns_tcp}) {
      outcome.descriptors.push_back(std::move(*socket));
    }
  } else {
    outcome.note = sockets.error().message;
  }
  finish(outcome);
  return {};
}

}  // namespace

bool is_taken_in_sandbox(std::uint16_t port) {
  return port == sandbox_proxy_port || port == sandbox_capture_port || port == standard_dns_port;
}

Result<std::unique_ptr<NamespaceJob>> start_sandbox_network(bool capture) {
  return NamespaceJob::start(
      [capture](const auto& finish) { return make_sandbox_network(capture, finish); });
}

Result<SandboxNetwork> finish_sandbox_network(NamespaceJob& job) {
  auto outcome = job.outcome();
  if (!outcome) return pass(outcome);
  auto& fds = outcome->descriptors;
  if (fds.size() <= ipv6_refusals_slot) return fail("too many open files; raise `ulimit -n`");
  SandboxNetwork network{.user_namespace = std::move(fds[user_namespace_slot]),
                         .network_namespace = std::move(fds[network_namespace_slot]),
                         .proxy = std::move(fds[proxy_slot]),
                         .diagnostics = std::move(fds[diagnostics_slot]),
                         .refusals = std::move(fds[refusals_slot]),
                         .ipv6_refusals = std::move(fds[ipv6_refusals_slot]),
                         .capture_failure = std::move(outcome->note)};
  if (fds.size() > dns_tcp_slot) {
    network.capture = CaptureSockets{std::move(fds[capture_slot]), std::move(fds[dns_udp_slot]),
                                     std::move(fds[dns_tcp_slot])};
  }
  return network;
}

}  // namespace postern

#include "sandbox-glue/guest/listeners.hpp"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>

#include "proxy/core/text.hpp"
#include "sandbox-glue/guest/threads.hpp"
#include "sandbox-glue/network/routing.hpp"

namespace postern::guest {
namespace {

constexpr std::size_t dns_header_bytes = 12;
constexpr int shortage_pause_ms = 50;

sockaddr* as_generic(sockaddr_in& address) {
  return reinterpret_cast<sockaddr*>(&address);
}

Result<SyntheticNetwork> fetch_synthetic_network(const HostLink& host) {
  auto text = host.fetch("/synthetic");
  if (!text) return pass(text);
  const std::string range = text->substr(0, text->find('\n'));
  const auto slash = range.find('/');
  const std::uint8_t prefix = parse_integer<std::uint8_t>(range.substr(slash + 1)).value_or(0);
  in_addr address{};
  if (::inet_pton(AF_INET, range.substr(0, slash).c_str(), &address) != 1 || prefix == 0 ||
      prefix > 32) {
    return fail("the host named no range of addresses");
  }
  return SyntheticNetwork{ntohl(address.s_addr), prefix};
}

std::optional<guest_protocol::Hello> hello_of_captured(int client, bool redirected,
                                                       const SyntheticNetwork& synthetic) {
  constexpr int so_original_dst = 80;  // <linux/netfilter_ipv4.h> clashes with the C library
  sockaddr_in to{};
  socklen_t length = sizeof to;
  const int status = redirected ? ::getsockopt(client, SOL_IP, so_original_dst, &to, &length)
                                : ::getsockname(client, as_generic(to), &length);
  const std::uint32_t address = ntohl(to.sin_addr.s_addr);
  // A listener on 0.0.0.0 also gets what was meant for the guest itself.
  if (status != 0 || (!redirected && !synthetic.contains(address))) return std::nullopt;
  return guest_protocol::Hello{guest_protocol::Service::captured, address, ntohs(to.sin_port)};
}

// The query itself, marked as a reply that says SERVFAIL, so that the program need not wait.
std::string failure_reply_to(std::string query) {
  query[2] = static_cast<char>(query[2] | '\x80');
  query[3] = '\x82';
  return query;
}

// The host answers as over TCP. What is too long for a datagram tells the program to ask that way.
std::string fit_datagram(std::string reply) {
  constexpr std::size_t datagram_bytes = 512;
  if (reply.size() <= datagram_bytes) return reply;
  ByteReader question(reply);
  question.bytes(dns_header_bytes);
  while (!question.counted(1).empty()) continue;
  question.bytes(4);  // type and class
  reply.resize(question.position());
  reply[2] = static_cast<char>(reply[2] | '\x02');
  reply[6] = reply[7] = 0;
  return reply;
}

bool answer_datagram(int socket, const HostLink& host) {
  std::array<char, 4096> room{};
  sockaddr_in sender{};
  socklen_t length = sizeof sender;
  const auto got = ::recvfrom(socket, room.data(), room.size(), 0, as_generic(sender), &length);
  if (got < ssize_t{dns_header_bytes} || (room[2] & '\x80') != 0) return true;
  std::string query(room.data(), static_cast<std::size_t>(got));
  return start_detached([socket, &host, sender, query = std::move(query)]() mutable {
    const auto reply = fit_datagram(host.resolve(query).value_or(failure_reply_to(query)));
    ::sendto(socket, reply.data(), reply.size(), 0, as_generic(sender), sizeof sender);
  });
}

}  // namespace

Result<> Listeners::add(Role role, std::uint16_t port) {
  const bool is_tcp = role != Role::dns_udp;
  UniqueFd socket(
      ::socket(AF_INET, (is_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (is_tcp) {
    const int on = 1;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  sockaddr_in address{
      AF_INET, htons(port), {htonl(role == Role::direct ? INADDR_ANY : INADDR_LOOPBACK)}};
  if (!socket || ::bind(socket.get(), as_generic(address), sizeof address) != 0 ||
      (is_tcp && ::listen(socket.get(), SOMAXCONN) != 0)) {
    return fail_errno("cannot listen on port {}", port);
  }
  entries_.push_back({role, std::move(socket)});
  return {};
}

Result<> Listeners::redirect_every_port() {
  auto netfilter = NetlinkSocket::open(NETLINK_NETFILTER);
  if (!netfilter) return pass(netfilter);
  if (auto added = add(Role::redirected, sandbox_capture_port); !added) return added;
  auto done = redirect_own_traffic(*netfilter);
  if (!done) entries_.pop_back();
  return done;
}

Result<Listeners> Listeners::open(const CaptureChoice& choice, const HostLink& host) {
  Listeners listeners;
  auto done = bring_loopback_up();
  if (done) done = listeners.add(Role::proxy, sandbox_proxy_port);
  if (done) done = listeners.add(Role::dns_udp, standard_dns_port);
  if (done) done = listeners.add(Role::dns_tcp, standard_dns_port);
  if (!done) return pass(done);

  if (choice.try_nftables) {
    const auto redirected = listeners.redirect_every_port();
    listeners.captures_every_port_ = redirected.has_value();
    if (redirected) return listeners;
    std::fprintf(stderr,
                 "postern-guest: no nftables (%s), so only some ports are captured; programs "
                 "reach the others through the proxy variables\n",
                 redirected.error().message.c_str());
  }
  auto synthetic = fetch_synthetic_network(host);
  if (!synthetic) return pass(synthetic);
  listeners.synthetic_ = *synthetic;
  if (auto routed = take_network_as_local(synthetic->address, synthetic->prefix); !routed) {
    return pass(routed);
  }
  for (const auto port : choice.ports) {
    if (const auto added = listeners.add(Role::direct, port); !added) {
      std::fprintf(stderr, "postern-guest: %s, so it is not captured\n",
                   added.error().message.c_str());
    }
  }
  return listeners;
}

// False if descriptors or threads have run short.
bool Listeners::accept_client(const Entry& entry, const HostLink& host) const {
  if (entry.role == Role::dns_udp) return answer_datagram(entry.socket.get(), host);
  UniqueFd client(::accept4(entry.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!client) return errno == EAGAIN || errno == ECONNABORTED;
  std::optional hello = guest_protocol::Hello{guest_protocol::Service::proxy};
  if (entry.role == Role::dns_tcp) {
    hello->service = guest_protocol::Service::dns;
  } else if (entry.role != Role::proxy) {
    hello = hello_of_captured(client.get(), entry.role == Role::redirected, synthetic_);
  }
  return !hello || start_detached([&host, hello, client = std::move(client)]() mutable {
    host.carry(*hello, std::move(client));
  });
}

void Listeners::serve(const HostLink& host) const {
  std::vector<pollfd> states;
  states.reserve(entries_.size());
  for (const auto& entry : entries_) states.push_back({.fd = entry.socket.get(), .events = POLLIN});
  while (true) {
    if (::poll(states.data(), states.size(), -1) <= 0) continue;
    for (std::size_t at = 0; at < states.size(); ++at) {
      if (states[at].revents != 0 && !accept_client(entries_[at], host)) {
        ::poll(nullptr, 0, shortage_pause_ms);
      }
    }
  }
}

}  // namespace postern::guest

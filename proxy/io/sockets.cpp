#include "proxy/io/sockets.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "proxy/core/ensure.hpp"

namespace postern {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::chrono::milliseconds accept_retry_time{50};

void set_option(int fd, int level, int option, int value) {
  ::setsockopt(fd, level, option, &value, sizeof value);
}

// Streams have no time limit, so keep-alive probes are what notices a peer that is gone. Accepted
// sockets inherit these options.
void tune_tcp(int fd) {
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 20);
}

std::optional<Endpoint> endpoint_by(decltype(::getsockname) query, int fd) {
  SocketAddress address;
  if (query(fd, address.get(), &address.length) != 0) return std::nullopt;
  return endpoint_of(address.get());
}

// Binds or connects. A long path goes through its directory's descriptor.
bool attach_unix(decltype(::connect) attach, int fd, const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string name = path;
  UniqueFd directory;
  if (name.size() >= sizeof address.sun_path) {
    directory.reset(::open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!directory) return false;
    name = fmt::format("/proc/self/fd/{}/{}", directory.get(), path.filename().native());
  }
  if (name.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return false;
  }
  name.copy(address.sun_path, name.size());
  return attach(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
}

struct FdMessage {
  FdMessage(void* data, std::size_t size) : part{data, size} {}
  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_passed_fds * sizeof(int))> control{};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data()};
};

}  // namespace

SocketAddress::SocketAddress(const Endpoint& endpoint) {
  if (endpoint.address.is_v4()) {
    const sockaddr_in v4{AF_INET, htons(endpoint.port), {htonl(endpoint.address.v4())}};
    std::memcpy(&storage, &v4, length = sizeof v4);
  } else {
    sockaddr_in6 v6{AF_INET6, htons(endpoint.port)};
    std::memcpy(&v6.sin6_addr, endpoint.address.bytes().data(), sizeof v6.sin6_addr);
    std::memcpy(&storage, &v6, length = sizeof v6);
  }
}

std::optional<Endpoint> endpoint_of(const sockaddr* address) {
  if (address->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
    return Endpoint{IpAddress::from_v4(ntohl(v4->sin_addr.s_addr)), ntohs(v4->sin_port)};
  }
  if (address->sa_family != AF_INET6) return std::nullopt;
  const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
  return Endpoint{IpAddress(std::to_array(v6->sin6_addr.s6_addr)), ntohs(v6->sin6_port)};
}

std::optional<Endpoint> local_endpoint(int fd) {
  return endpoint_by(::getsockname, fd);
}

std::optional<Endpoint> peer_endpoint(int fd) {
  return endpoint_by(::getpeername, fd);
}

void change_endpoints(std::vector<Endpoint>& endpoints, std::span<const Endpoint> added,
                      std::span<const Endpoint> removed) {
  for (const Endpoint& endpoint : removed) {
    const auto found = std::ranges::find(endpoints, endpoint);
    if (found != endpoints.end()) endpoints.erase(found);
  }
  endpoints.insert(endpoints.end(), added.begin(), added.end());
}

Result<UniqueFd> listen_tcp(const Endpoint& endpoint) {
  SocketAddress address(endpoint);
  UniqueFd fd(::socket(address.storage.ss_family, SOCK_STREAM | socket_flags, 0));
  if (fd) {
    set_option(fd.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    tune_tcp(fd.get());
  }
  if (!fd || ::bind(fd.get(), address.get(), address.length) != 0 ||
      ::listen(fd.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen on {}", endpoint.to_string());
  }
  return fd;
}

Result<UniqueFd> bind_udp(const Endpoint& endpoint) {
  SocketAddress address(endpoint);
  UniqueFd fd(::socket(address.storage.ss_family, SOCK_DGRAM | socket_flags, 0));
  if (!fd || ::bind(fd.get(), address.get(), address.length) != 0) {
    return fail_errno("cannot listen on {} (UDP)", endpoint.to_string());
  }
  return fd;
}

Task<Result<UniqueFd>> connect_tcp(Endpoint endpoint) {
  if (const auto* holdings = Holdings::current()) {
    co_await holdings->await_relief(Resource::descriptors);
    if (auto allowed = holdings->check_descriptors(); !allowed) co_return pass(allowed);
  }
  SocketAddress address(endpoint);
  UniqueFd fd(::socket(address.storage.ss_family, SOCK_STREAM | socket_flags, 0));
  if (!fd) co_return fail_errno("{}", endpoint.to_string());
  tune_tcp(fd.get());
  std::optional<Watch> watch;
  // Calling connect again tells how the attempt went.
  while (::connect(fd.get(), address.get(), address.length) != 0 && errno != EISCONN) {
    if (errno != EINPROGRESS && errno != EALREADY) co_return fail_errno("{}", endpoint.to_string());
    if (errno == EINPROGRESS) continue;
    if (!watch) watch.emplace(fd.get());
    co_await watch->writable();
  }
  watch.reset();
  co_return std::move(fd);
}

Result<UniqueFd> listen_unix(const std::filesystem::path& path) {
  UniqueFd fd(::socket(AF_UNIX, SOCK_STREAM | socket_flags, 0));
  if (!fd || ::fchmod(fd.get(), 0600) != 0 || !attach_unix(::bind, fd.get(), path) ||
      ::listen(fd.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen on {}", path.native());
  }
  return fd;
}

Result<UniqueFd> connect_unix(const std::filesystem::path& path) {
  UniqueFd fd(::socket(AF_UNIX, SOCK_STREAM | socket_flags, 0));
  if (!fd || !attach_unix(::connect, fd.get(), path)) {
    return fail_errno("cannot connect to {}", path.native());
  }
  return fd;
}

Result<std::pair<UniqueFd, UniqueFd>> socket_pair() {
  std::array<int, 2> fds{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    return fail_errno("cannot make a socket pair");
  }
  return std::pair(UniqueFd(fds[0]), UniqueFd(fds[1]));
}

ssize_t send_with_fds(int socket, std::string_view bytes, std::span<const UniqueFd> fds) {
  ensure(fds.size() <= max_passed_fds, "few descriptors go with one message");
  FdMessage message(const_cast<char*>(bytes.data()), bytes.size());
  if (!fds.empty()) {
    message.header.msg_controllen = CMSG_SPACE(fds.size() * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(fds.size() * sizeof(int));
    for (std::size_t at = 0; at < fds.size(); ++at) {
      const int fd = fds[at].get();
      std::memcpy(CMSG_DATA(rights) + at * sizeof fd, &fd, sizeof fd);
    }
  }
  return ::sendmsg(socket, &message.header, MSG_NOSIGNAL);
}

// An empty descriptor follows the last that this process had room for, if there were more.
ssize_t receive_with_fds(int socket, std::span<char> room, std::vector<UniqueFd>& fds) {
  FdMessage message(room.data(), room.size());
  message.header.msg_controllen = message.control.size();
  const auto got = ::recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = got < 0 ? nullptr : CMSG_FIRSTHDR(&message.header);
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  if (got >= 0 && (message.header.msg_flags & MSG_CTRUNC) != 0) fds.emplace_back();
  return got;
}

Task<UniqueFd> Listener::accept() {
  while (true) {
    co_await watch_.readable();
    UniqueFd client(::accept4(fd(), nullptr, nullptr, socket_flags));
    if (client) co_return std::move(client);
    if (errno != EAGAIN && errno != ECONNABORTED) co_await sleep_for(accept_retry_time);
  }
}

}  // namespace postern

// Making, accepting and connecting sockets. All are non-blocking and closed on exec.
#pragma once

#include <sys/socket.h>

#include <filesystem>
#include <span>
#include <vector>

#include "proxy/core/names/address.hpp"
#include "proxy/core/unique_fd.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

// An endpoint as the kernel takes and gives it.
struct SocketAddress {
  SocketAddress() = default;
  explicit SocketAddress(const Endpoint& endpoint);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
};

// Nothing for an address that is neither IPv4 nor IPv6.
std::optional<Endpoint> endpoint_of(const sockaddr* address);
std::optional<Endpoint> local_endpoint(int fd);
std::optional<Endpoint> peer_endpoint(int fd);
// Removes only one of each, since a new listener may have the address of an old one already.
void change_endpoints(std::vector<Endpoint>& endpoints, std::span<const Endpoint> added,
                      std::span<const Endpoint> removed);

Result<UniqueFd> listen_tcp(const Endpoint& endpoint);
Result<UniqueFd> bind_udp(const Endpoint& endpoint);
Task<Result<UniqueFd>> connect_tcp(Endpoint endpoint);

// The path may be longer than a socket address holds. The socket has mode 0600.
Result<UniqueFd> listen_unix(const std::filesystem::path& path);
Result<UniqueFd> connect_unix(const std::filesystem::path& path);

// A connected pair of Unix stream sockets, which stay blocking until they are watched.
Result<std::pair<UniqueFd, UniqueFd>> socket_pair();

// Like send and recv, with descriptors attached to the first byte.
inline constexpr std::size_t max_passed_fds = 32;
ssize_t send_with_fds(int socket, std::string_view bytes, std::span<const UniqueFd> fds);
ssize_t receive_with_fds(int socket, std::span<char> room, std::vector<UniqueFd>& fds);

class Listener {
 public:
  explicit Listener(UniqueFd fd) : fd_(std::move(fd)), watch_(fd_.get()) { watch_.make_overhead(); }
  // Outlasts a shortage of descriptors: clients then wait in the kernel's queue.
  Task<UniqueFd> accept();
  int fd() const { return fd_.get(); }

 private:
  UniqueFd fd_;
  Watch watch_;
};

}  // namespace postern

#include "sandbox-glue/guest/host_link.hpp"

#include <sys/socket.h>

// It needs the header above.
#include <linux/vm_sockets.h>

#include <array>
#include <cstring>

#include "sandbox-glue/guest/threads.hpp"

namespace postern::guest {
namespace {

using guest_protocol::frame_header;
using guest_protocol::frame_header_bytes;

constexpr std::size_t piece_bytes = std::size_t{32} * 1024;
constexpr std::size_t max_reply_bytes = std::size_t{1024} * 1024;
constexpr timeval reply_time{.tv_sec = 10};

// Left uninitialised, so that an idle connection touches few of its pages.
using Piece = std::array<char, piece_bytes>;

ssize_t receive_some(int socket, char* room, std::size_t size) {
  return TEMP_FAILURE_RETRY(::recv(socket, room, size, 0));
}

std::string with_length(std::string_view bytes) {
  return std::string(frame_header(bytes.size()).data(), frame_header_bytes).append(bytes);
}

// True once the host's half-close has come, and `deliver` has taken all that came before it.
template <class Deliver>
bool receive_frames(int host, Deliver deliver) {
  guest_protocol::FrameReader frames;
  Piece room;
  while (!frames.ended()) {
    const auto got = receive_some(host, room.data(), room.size());
    if (got <= 0) return false;
    std::string_view bytes(room.data(), static_cast<std::size_t>(got));
    for (auto piece = frames.next(bytes); !piece.empty(); piece = frames.next(bytes)) {
      if (!deliver(piece)) return false;
    }
  }
  return true;
}

void send_frames(int client, int host) {
  Piece room;
  for (ssize_t got = 1; got > 0;) {
    got = receive_some(client, room.data() + frame_header_bytes, room.size() - frame_header_bytes);
    if (got < 0) {
      ::shutdown(host, SHUT_RDWR);
      return;
    }
    const auto length = static_cast<std::size_t>(got);
    std::memcpy(room.data(), frame_header(length).data(), frame_header_bytes);
    if (!send_all(host, {room.data(), frame_header_bytes + length})) return;
  }
}

void reset_when_closed(int socket, bool reset) {
  const linger setting{.l_onoff = reset ? 1 : 0, .l_linger = 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &setting, sizeof setting);
}

}  // namespace

bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
  return true;
}

Result<UniqueFd> HostLink::connect(const guest_protocol::Hello& hello) const {
  UniqueFd host(::socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!host) return fail_errno("this kernel has no vsock (CONFIG_VIRTIO_VSOCKETS)");
  const sockaddr_vm address{
      .svm_family = AF_VSOCK, .svm_port = vsock_port_, .svm_cid = VMADDR_CID_HOST};
  if (::connect(host.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      !send_all(host.get(), write_hello(hello))) {
    return fail_errno("no session answers on vsock port {} (`postern session create --vsock`)",
                      vsock_port_);
  }
  return host;
}

void HostLink::carry(const guest_protocol::Hello& hello, UniqueFd client) const {
  // Also if this process is killed: the client must not take a part for the whole.
  reset_when_closed(client.get(), true);
  const auto host = connect(hello);
  if (!host) return;
  const auto sender = start_thread([&] { send_frames(client.get(), host->get()); });
  if (!sender) return;

  const auto to_client = [&](std::string_view piece) { return send_all(client.get(), piece); };
  if (receive_frames(host->get(), to_client)) {
    reset_when_closed(client.get(), false);
    ::shutdown(client.get(), SHUT_WR);
    // The host closes first, since Firecracker soon drops what a closed guest has left with it.
    char ignored = 0;
    receive_some(host->get(), &ignored, 1);
  }
  // In this order, or the sender would pass on an end that the client never sent.
  ::shutdown(host->get(), SHUT_RDWR);
  ::shutdown(client.get(), SHUT_RD);
  ::pthread_join(*sender, nullptr);
}

Result<std::string> HostLink::exchange(guest_protocol::Service service, std::string_view request,
                                       bool then_end) const {
  auto host = connect({service});
  if (!host) return pass(host);
  ::setsockopt(host->get(), SOL_SOCKET, SO_RCVTIMEO, &reply_time, sizeof reply_time);
  std::string reply;
  const auto gather = [&](std::string_view piece) {
    return reply.append(piece).size() <= max_reply_bytes;
  };
  if (!send_all(host->get(), with_length(request) + (then_end ? with_length("") : "")) ||
      !receive_frames(host->get(), gather)) {
    return fail("the host broke off its reply; its audit log may say why");
  }
  return reply;
}

Result<std::string> HostLink::resolve(std::string_view query) const {
  auto reply = exchange(guest_protocol::Service::dns, with_length(query), true);
  if (!reply) return reply;
  ByteReader reader(*reply);
  const auto message = reader.counted(2);
  if (!reader.read_exactly()) return fail("the host gave no answer");
  return std::string(message);
}

Result<std::string> HostLink::fetch(std::string_view target) const {
  const auto request = fmt::format("GET http://postern.internal{} HTTP/1.0\r\n\r\n", target);
  auto reply = exchange(guest_protocol::Service::proxy, request, false);
  if (!reply) return reply;
  const auto head_end = reply->find("\r\n\r\n");
  if (!reply->starts_with("HTTP/1.1 200 ") || head_end == std::string::npos) {
    const auto body = head_end == std::string::npos ? "" : reply->substr(head_end + 4);
    return fail("the host answered {} with: {} ({})", target, reply->substr(0, reply->find('\r')),
                body.substr(0, body.find('\n')));
  }
  return reply->substr(head_end + 4);
}

}  // namespace postern::guest

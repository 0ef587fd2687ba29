#include "proxy/flow/ssh/link.hpp"

#include <fcntl.h>
#include <libssh/server.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

// A packet of the largest size that libssh takes, as it came and decrypted, and its own output.
constexpr std::size_t libssh_buffer_bytes = 1024 * limits::kib;

// OpenSSH leaves Nagle's algorithm on until a command runs, so where it sends twice in a row it
// would wait 40 ms for a delayed ACK. On a socket that is not TCP, this fails and is not needed.
void acknowledge_at_once(const Socket& socket) {
  const int on = 1;
  ::setsockopt(socket.fd(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

}  // namespace

SshLink::SshLink(std::unique_ptr<Stream> stream)
    : stream_(std::move(stream)), library_charge_(libssh_buffer_bytes), session_(ssh_new()) {}

Result<> SshLink::start(const std::function<bool(int fd)>& attach) {
  if (!session_) return fail("there is no memory for an SSH session");
  auto pair = socket_pair();
  if (!pair) return pass(pair);
  own_end_ = std::move(pair->first);
  ssh_set_blocking(session(), 0);
  ssh_set_counters(session(), &socket_counts_, &packet_counts_);
  // Compression would let a small packet take much memory and time, and packs are deflated already.
  ssh_options_set(session(), SSH_OPTIONS_COMPRESSION, "none");
  const int fd = pair->second.get();
  const bool attached = attach(fd);
  if (ssh_get_fd(session()) == fd) std::ignore = pair->second.release();
  if (!attached) return fail("{}", error());
  // As a client, libssh has just made it blocking.
  if (::fcntl(fd, F_SETFL, O_NONBLOCK) != 0) return fail_errno("cannot set up an SSH session");
  exchange();
  reader_.spawn(read());
  return {};
}

Task<> SshLink::read() {
  while (!is_broken()) {
    // A peer that ignores its window, or sends requests and reads no answers, is read no further.
    while (overfull_channels_ > 0 || is_lent_) co_await changed_;
    if (stream_->socket().backlog() > limits::ssh_window_bytes)
      std::ignore = co_await stream_->drain();
    const auto received = co_await stream_->receive();
    if (received == Received::data) {
      if (data_packets_ == 0) acknowledge_at_once(stream_->socket());
      exchange();
    } else {
      break_off(received ? "the connection closed" : received.error().message);
    }
  }
}

bool SshLink::exchange() {
  if (is_lent_) return false;
  const auto read_before = socket_counts_.in_bytes;
  for (bool moved = true; moved && !is_broken();) {
    const auto before = socket_counts_.in_bytes;
    moved = socket_counts_.in_bytes == fed_ && feed();
    // The one public call that polls once, and does nothing else when there is a message callback.
    ssh_execute_message_callbacks(session());
    moved = collect() || moved || socket_counts_.in_bytes != before;
    check_health();
  }
  if (socket_counts_.in_bytes == read_before) return false;
  changed_.notify();
  return true;
}

void SshLink::set_lent(bool lent) {
  is_lent_ = lent;
  if (!lent) changed_.notify();
}

bool SshLink::feed() {
  const auto input = stream_->input().view();
  if (input.empty()) return false;
  const auto sent = ::send(own_end_.get(), input.data(), input.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent <= 0) {
    break_off("libssh takes no more input");
    return false;
  }
  stream_->input().consume(static_cast<std::size_t>(sent));
  fed_ += static_cast<std::size_t>(sent);
  return true;
}

bool SshLink::collect() {
  if (collected_ == socket_counts_.out_bytes) return false;
  Buffer output;
  const auto room = output.prepare(socket_counts_.out_bytes - collected_);
  const auto got = ::recv(own_end_.get(), room.data(), room.size(), MSG_DONTWAIT);
  if (got <= 0) {
    break_off("libssh's output was lost");
    return false;
  }
  stream_->send({room.data(), static_cast<std::size_t>(got)});
  collected_ += static_cast<std::size_t>(got);
  return true;
}

void SshLink::check_health() {
  if ((ssh_get_status(session()) & (SSH_CLOSED | SSH_CLOSED_ERROR)) != 0) break_off(error());
  // Each of those can make libssh queue an answer, or exchange keys again.
  if (packet_counts_.in_packets > data_packets_ + limits::ssh_other_packets) {
    break_off("it sent too many packets that carry no data");
  }
}

Task<int> SshLink::finish(std::function<int()> call) {
  while (!is_broken()) {
    const int status = call();
    const bool has_news = exchange();
    if (status != SSH_AGAIN) co_return status;
    if (!has_news && !is_broken()) co_await changed_;
  }
  co_return SSH_ERROR;
}

std::string SshLink::error() const {
  return failure_ ? *failure_ : printable(ssh_get_error(session()), 300);
}

void SshLink::disconnect(const std::string& message) {
  exchange();
  if (is_broken()) return;
  ssh_session_set_disconnect_message(session(), message.c_str());
  ssh_disconnect(session());
  collect();
  break_off("Postern closed the connection");
}

Task<> SshLink::close() {
  reader_.cancel();
  co_await stream_->close_gracefully();
}

void SshLink::break_off(std::string why) {
  if (!failure_) failure_ = std::move(why);
  changed_.notify();
}

}  // namespace postern

#include "proxy/io/stream.hpp"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "proxy/core/limits.hpp"
#include "proxy/io/pipe.hpp"

namespace postern {
namespace {

// About what an idle connection takes, with the tasks that serve it.
constexpr std::size_t connection_bytes = 3 * limits::kib;

std::unexpected<Error> socket_error(int code) {
  return fail("{}", std::generic_category().message(code));
}

thread_local std::size_t blocked_socket_count = 0;

struct CountedAsBlocked {
  CountedAsBlocked() { ++blocked_socket_count; }
  CountedAsBlocked(const CountedAsBlocked&) = delete;
  CountedAsBlocked& operator=(const CountedAsBlocked&) = delete;
  ~CountedAsBlocked() { --blocked_socket_count; }
};

}  // namespace

bool has_blocked_sockets() {
  return blocked_socket_count != 0;
}

Task<Result<Received>> Stream::receive() {
  while (true) {
    auto received = receive_now();
    // After the end too: the other direction may go on for hours.
    if (received != Received::data) shrink();
    if (received != Received::nothing) co_return received;
    co_await socket().watch().readable();
  }
}

Task<Result<>> Stream::drain() {
  Socket& bottom = socket();
  while (bottom.send_error_ == 0 && bottom.output_.size() > limits::backlog_bytes) {
    co_await bottom.output_shrank_;
  }
  if (bottom.send_error_ != 0) co_return socket_error(bottom.send_error_);
  co_return {};
}

Task<Result<>> Stream::flush() {
  push();
  Socket& bottom = socket();
  const std::uint64_t end = bottom.written_ + bottom.output_.size();
  while (bottom.send_error_ == 0 && bottom.written_ < end) co_await bottom.output_shrank_;
  if (bottom.send_error_ != 0) co_return socket_error(bottom.send_error_);
  co_return {};
}

Task<> Stream::discard_input() {
  while (true) {
    input().consume(input().size());
    const auto received = co_await receive();
    if (received != Received::data) break;
  }
}

Task<> Stream::close_gracefully() {
  finish_sending();
  const auto deadline = Clock::now() + limits::client_idle_time;
  const auto flushed = co_await unless(flush(), sleep_until(deadline));
  if (!flushed || !*flushed) co_return;
  Stream* lowest = socket().framing_;
  if (lowest == nullptr) lowest = &socket();
  for (bool last = false; !last;) {
    last = !socket().has_undelivered() || Clock::now() >= deadline;
    const bool ended = co_await within(limits::linger_time, lowest->discard_input());
    last = last || ended;
  }
}

Socket::Socket(UniqueFd fd) : fd_(std::move(fd)), watch_(fd_.get()), charge_(connection_bytes) {}

Socket::~Socket() {
  if (!output_.empty()) reset_on_close();
}

Result<Received> Socket::receive_now() {
  // One read for each wait: it saves the read that finds nothing, and keeps turns fair.
  if (std::exchange(just_read_, false)) return Received::nothing;
  auto most = limits::read_bytes;
  if (const auto* holdings = Holdings::current()) {
    if (auto allowed = holdings->check_reading(); !allowed) return pass(allowed);
    most = holdings->readable_bytes();
    if (most == 0) return Received::nothing;
  }
  const auto got = ::recv(fd(), input().prepare(most).data(), most, 0);
  if (got < 0) {
    if (errno == EAGAIN || errno == EINTR) return Received::nothing;
    return socket_error(errno);
  }
  if (got == 0) {
    // A send may have taken the error that this read would have shown. EPIPE follows a true end.
    if (send_error_ != 0 && send_error_ != EPIPE) return socket_error(send_error_);
    return Received::end;
  }
  input().commit(static_cast<std::size_t>(got));
  just_read_ = true;
  return Received::data;
}

void Socket::send(std::string_view bytes) {
  if (send_error_ != 0) return;
  output_.append(bytes);
  pusher_.schedule();
}

void Socket::finish_sending() {
  finishing_ = true;
  pusher_.schedule();
}

void Socket::push() {
  if (blocked_) return;
  const auto written = write_some(output_.view());
  output_.consume(written);
  written_ += written;
  output_.release_if_empty();
  output_shrank_.notify();
  if (!output_.empty()) {
    blocked_ = true;
    backlog_sender_.emplace(send_backlog()).start();
  } else if (std::exchange(finishing_, false)) {
    ::shutdown(fd(), SHUT_WR);
  }
}

// After a failure everything counts as written, so that the queue empties.
std::size_t Socket::write_some(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const auto sent = ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) return static_cast<std::size_t>(sent);
  if (errno == EAGAIN || errno == EINTR) return 0;
  send_error_ = errno;
  return bytes.size();
}

Task<> Socket::send_backlog() {
  const CountedAsBlocked counted;
  co_await watch_.writable();
  blocked_ = false;
  pusher_.schedule();
}

Task<Result<>> Socket::send_from(Pipe& pipe) {
  while (true) {
    const int error = pipe.empty_into(fd());
    if (error == 0) co_return {};
    if (error != EAGAIN && error != EINTR) co_return socket_error(send_error_ = error);
    co_await watch_.writable();
  }
}

void Socket::reset_on_close() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

Task<> Socket::hung_up() const {
  // Polled, since unread input would end a wait for readiness again and again.
  pollfd state{.fd = fd(), .events = POLLRDHUP};
  do {
    co_await sleep_for(std::chrono::milliseconds(200));
  } while (::poll(&state, 1, 0) <= 0 && (framing_ == nullptr || !framing_->end_has_arrived()));
}

// A Unix socket has no such count, since what it is given is with the peer at once.
bool Socket::has_undelivered() const {
  int unsent = 0;
  return ::ioctl(fd(), SIOCOUTQNSD, &unsent) == 0 && unsent > 0;
}

bool Socket::has_news() const {
  pollfd state{.fd = fd(), .events = POLLIN};
  return ::poll(&state, 1, 0) != 0;
}

}  // namespace postern

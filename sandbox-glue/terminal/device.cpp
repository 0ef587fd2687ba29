#include "sandbox-glue/terminal/device.hpp"

#include <fcntl.h>
#include <poll.h>

#include <cerrno>

#include <fmt/core.h>

namespace postern {
namespace {

UniqueFd open_stream_anew(int inherited, int access) {
  const int flags = access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  // After `su`, the user may open the terminal by this name only.
  const bool controlling = ::tcgetsid(inherited) == ::getsid(0);
  const auto path = controlling ? "/dev/tty" : fmt::format("/proc/self/fd/{}", inherited);
  const int fd = ::open(path.c_str(), flags);
  return UniqueFd(fd >= 0 ? fd : ::fcntl(inherited, F_DUPFD_CLOEXEC, 0));
}

}  // namespace

SharedStream::SharedStream(int inherited, int access)
    : fd_(open_stream_anew(inherited, access)),
      flags_(::fcntl(fd_.get(), F_GETFL)),
      watch_(fd_.get()) {}

SharedStream::~SharedStream() {
  ::fcntl(fd_.get(), F_SETFL, flags_);
}

TerminalDevice::TerminalDevice(int inherited) : SharedStream(inherited, O_RDWR) {}

bool TerminalDevice::in_foreground() const {
  const pid_t group = ::tcgetpgrp(fd());
  // Job control applies only to the controlling terminal.
  return group == ::getpgrp() || (group < 0 && ::isatty(fd()) != 0);
}

bool TerminalDevice::has_unclaimed_line() const {
  constexpr tcflag_t ordinary = ICANON | ECHO;
  termios modes{};
  pollfd input{fd(), POLLIN, 0};
  return ::tcgetattr(fd(), &modes) == 0 && (modes.c_lflag & ordinary) == ordinary &&
         ::poll(&input, 1, 0) == 1;
}

void TerminalDevice::make_raw(bool keep_newlines) {
  termios modes{};
  if (::tcgetattr(fd(), &modes) != 0) return;
  if (!saved_) saved_ = modes;
  ::cfmakeraw(&modes);
  if (keep_newlines) modes.c_oflag = saved_->c_oflag;
  ::tcsetattr(fd(), TCSANOW, &modes);
}

void TerminalDevice::restore() {
  if (saved_ && in_foreground()) ::tcsetattr(fd(), TCSANOW, &*saved_);
  saved_.reset();
}

Task<> TerminalDevice::write(std::string text) {
  for (std::string_view rest = text; !rest.empty();) {
    const auto sent = ::write(fd(), rest.data(), rest.size());
    if (sent >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(sent));
    } else if (errno == EAGAIN) {
      co_await watch().writable();
    } else {
      break;
    }
  }
}

}  // namespace postern

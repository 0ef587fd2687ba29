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
  const termios before = is_raw() ? leftovers_->line->before : modes;
  ::cfmakeraw(&modes);
  if (keep_newlines) modes.c_oflag = before.c_oflag;
  leftovers_->line = {before, modes};
  ::tcsetattr(fd(), TCSANOW, &modes);
}

void TerminalDevice::restore() {
  if (is_raw() && in_foreground()) ::tcsetattr(fd(), TCSANOW, &leftovers_->line->before);
  leftovers_->line.reset();
}

void TerminalDevice::note_written(std::string_view output) {
  tracker_.observe(output);
  leftovers_->screen = modes();
}

Task<> TerminalDevice::reset_screen() {
  const ScreenModes left = modes();
  co_await write(left.undoing());
  tracker_ = {};
  leftovers_->screen = {};
  // Reports that nobody has read would show up at the shell's prompt.
  if (left.garbles_input() && is_raw() && in_foreground()) ::tcflush(fd(), TCIFLUSH);
}

Task<> TerminalDevice::write(std::string text) {
  for (std::string_view rest = text; !rest.empty();) {
    const auto sent = ::write(fd(), rest.data(), rest.size());
    if (sent >= 0) {
      note_written(rest.substr(0, static_cast<std::size_t>(sent)));
      rest.remove_prefix(static_cast<std::size_t>(sent));
    } else if (errno == EAGAIN) {
      co_await watch().writable();
    } else {
      break;
    }
  }
}

}  // namespace postern

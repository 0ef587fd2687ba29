#include "sandbox-glue/terminal/leftovers.hpp"

#include <poll.h>
#include <sys/mman.h>

#include <utility>

namespace postern {
namespace {

constexpr int undoing_patience_ms = 200;

bool is_as_raw_as(const termios& now, const termios& raw) {
  return now.c_iflag == raw.c_iflag && now.c_oflag == raw.c_oflag && now.c_lflag == raw.c_lflag;
}

}  // namespace

TerminalLeftovers::TerminalLeftovers(int terminal) : terminal_(terminal) {
  void* shared =
      ::mmap(nullptr, sizeof(Notes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return;
  notes_ = std::construct_at(static_cast<Notes*>(shared));
  janitor_ = view::Janitor::start([this] { undo(); }, {terminal}).value_or(nullptr);
}

TerminalLeftovers::~TerminalLeftovers() {
  undo();
  janitor_.reset();
  if (notes_ != &unshared_) ::munmap(notes_, sizeof(Notes));
}

void TerminalLeftovers::undo() {
  const Notes left = std::exchange(*notes_, {});
  // After a kill, the shell may have set modes of its own already.
  if (termios now{};
      left.line && ::tcgetattr(terminal_, &now) == 0 && is_as_raw_as(now, left.line->raw)) {
    ::tcsetattr(terminal_, TCSANOW, &left.line->before);
  }
  const std::string text = left.screen.undoing();
  if (pollfd room{terminal_, POLLOUT, 0};
      !text.empty() && ::poll(&room, 1, undoing_patience_ms) == 1) {
    [[maybe_unused]] const auto sent = ::write(terminal_, text.data(), text.size());
  }
}

}  // namespace postern

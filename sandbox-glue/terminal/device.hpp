// The user's real terminal, and the other streams that Postern shares with whoever started it.
#pragma once

#include <termios.h>

#include <optional>
#include <string>

#include "proxy/core/unique_fd.hpp"
#include "proxy/io/loop.hpp"
#include "sandbox-glue/terminal/leftovers.hpp"

namespace postern {

// Non-blocking access to an inherited descriptor. It is opened anew where that is possible, because
// O_NONBLOCK would also reach every other program that has it.
class SharedStream {
 public:
  SharedStream(int inherited, int access);
  SharedStream(const SharedStream&) = delete;
  SharedStream& operator=(const SharedStream&) = delete;
  ~SharedStream();

  int fd() const { return fd_.get(); }
  Watch& watch() { return watch_; }

 private:
  UniqueFd fd_;
  int flags_;
  Watch watch_;
};

// It is left as it was found, even if this process is killed.
class TerminalDevice : public SharedStream {
 public:
  explicit TerminalDevice(int inherited);
  ~TerminalDevice() { restore(); }

  bool in_foreground() const;
  // Whether a typed line waits that no pager or password prompt has asked for.
  bool has_unclaimed_line() const;
  bool is_raw() const { return leftovers_->line.has_value(); }
  // Other programs that write to the terminal need `keep_newlines`.
  void make_raw(bool keep_newlines);
  void restore();
  // Gives up silently if the terminal is gone.
  Task<> write(std::string text);
  // For output that went to `fd` some other way.
  void note_written(std::string_view output);
  const ScreenModes& modes() const { return tracker_.modes(); }
  // Undoes the modes that the output has left set.
  Task<> reset_screen();

 private:
  ModeTracker tracker_;
  TerminalLeftovers leftovers_{fd()};
};

}  // namespace postern

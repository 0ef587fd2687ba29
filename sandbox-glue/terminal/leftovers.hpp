// What has to be undone on the real terminal, in memory that outlasts this process if it is killed.
#pragma once

#include <termios.h>

#include <memory>
#include <optional>

#include "sandbox-glue/terminal/sequences.hpp"
#include "sandbox-glue/workspace/janitor.hpp"

namespace postern {

// Whatever is still noted when this is destroyed, or when the process dies, is undone.
class TerminalLeftovers {
 public:
  struct RawModes {
    termios before;
    termios raw;
  };
  struct Notes {
    std::optional<RawModes> line;
    ScreenModes screen;
  };

  // `terminal` must outlive this. With no process or memory to spare, a kill goes unguarded.
  explicit TerminalLeftovers(int terminal);
  TerminalLeftovers(const TerminalLeftovers&) = delete;
  TerminalLeftovers& operator=(const TerminalLeftovers&) = delete;
  ~TerminalLeftovers();

  Notes* operator->() const { return notes_; }

 private:
  void undo();

  int terminal_;
  Notes unshared_;
  Notes* notes_ = &unshared_;
  std::unique_ptr<view::Janitor> janitor_;
};

}  // namespace postern

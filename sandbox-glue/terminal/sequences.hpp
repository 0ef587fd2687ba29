// Escape sequences in the bytes that go to a terminal and come from it.
#pragma once

#include <string>
#include <string_view>

namespace postern {

// Tells escape sequences from plain bytes, wherever the input is split.
class SequenceScanner {
 public:
  enum class Kind {
    plain,
    sequence,
    control_end,  // the last byte of `ESC [ …`
  };

  Kind feed(char byte);
  bool idle() const { return state_ == State::ground; }
  // What stood between `ESC [` and the last byte, cut short if it is long.
  const std::string& parameters() const { return parameters_; }

 private:
  enum class State { ground, escape, control, string, last_byte };
  State state_ = State::ground;
  std::string parameters_;
};

// The modes that a program has set. They serve only to put its screen back after a question: a
// program that misleads this spoils nothing but its own display.
class ScreenModes {
 public:
  void observe(std::string_view output);

  bool alternate_screen = false;
  bool cursor_hidden = false;
  bool keys_as_sequences = false;  // the kitty keyboard protocol

 private:
  void apply(std::string_view parameters, char action);
  SequenceScanner scanner_;
};

// Undoes whatever could make the next text invisible or garbled, and leaves the cursor where it is.
inline constexpr std::string_view make_text_legible =
    "\x18\x1b\\"       // ends an unfinished sequence or string
    "\x1b[4i"          // output goes to the screen, not a printer
    "\x1b<"            // leaves VT52 mode
    "\x1b[?2026l"      // ends a frozen frame
    "\0337\x1b[?69l"   // no side margins,
    "\x1b[r\0338"      // and none at the top or bottom
    "\x1b(B\x0f"       // ASCII
    "\x1b[4l\x1b[?7h"  // characters overwrite, and long lines wrap
    "\x1b[0m";

}  // namespace postern

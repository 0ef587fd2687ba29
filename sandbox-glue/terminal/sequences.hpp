// Escape sequences in the bytes that go to a terminal and come from it.
#pragma once

#include <array>
#include <cstdint>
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
  bool after_escape() const { return state_ == State::escape; }
  // What stood between `ESC [` and the last byte, cut short if it is long.
  const std::string& parameters() const { return parameters_; }

 private:
  enum class State { ground, escape, control, string, last_byte };
  State state_ = State::ground;
  std::string parameters_;
};

// What a program has changed and not put back. It is plain data, so that processes can share it.
struct ScreenModes {
  // Takes the terminal back to where a shell expects it. Empty if it is there.
  std::string undoing() const;
  // Whether the terminal sends input that nobody typed, or keys that a shell can't read.
  bool garbles_input() const;
  bool keys_are_sequences() const {
    return keyboard_set || keyboard_pushes[0] + keyboard_pushes[1] > 0;
  }
  bool operator==(const ScreenModes&) const = default;

  std::uint32_t private_modes = 0;  // a bit for each that is not at its default
  // The kitty keyboard protocol has a stack for the main screen, and one for the alternate.
  std::array<std::uint8_t, 2> keyboard_pushes{};
  bool keyboard_set = false;  // with nothing pushed
  bool other_keys_modified = false;
  bool application_keypad = false;
  bool alternate_screen = false;
  bool cursor_shaped = false;
  bool unfinished = false;  // in the middle of a sequence
  bool restyled = false;    // perhaps in a way that `make_text_legible` undoes
};

// Follows the modes in a terminal's output. A program that misleads it spoils only the display.
class ModeTracker {
 public:
  void observe(std::string_view output);
  const ScreenModes& modes() const { return modes_; }

 private:
  void apply_escape(char action);
  void apply_control(std::string_view parameters, char action);
  void apply_keyboard(std::string_view parameters);

  SequenceScanner scanner_;
  ScreenModes modes_;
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

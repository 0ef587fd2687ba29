// Tells a key that answers a question from typing, pastes and the terminal's own replies.
#pragma once

#include "proxy/io/loop.hpp"
#include "sandbox-glue/terminal/sequences.hpp"

namespace postern {

inline constexpr char interrupt_key = '\x03';

struct TerminalInput {
  TerminalInput& operator+=(const TerminalInput& more);

  std::string bytes;
  std::string keys;       // those outside escape sequences
  std::string sequences;  // the others
};

class InputSorter {
 public:
  TerminalInput sort(std::string_view bytes);

 private:
  SequenceScanner scanner_;
  Clock::time_point last_input_;
};

// A terminal at which a person is asked.
class Keyboard {
 public:
  // What `next_key` gives for keys that did not come alone.
  static constexpr char typing = '\0';

  Keyboard() = default;
  Keyboard(const Keyboard&) = delete;
  Keyboard& operator=(const Keyboard&) = delete;
  virtual ~Keyboard() = default;

  // One line of printable ASCII.
  virtual Task<> say(std::string line) = 0;
  // Passes on what is typed until the keyboard has been still for a moment. False after Ctrl-C.
  Task<bool> settle();
  // One of `keys` in lower case, `interrupt_key` or `typing`. A key counts only if nothing but
  // Enter follows it for `stillness`.
  Task<char> next_key(std::string keys, Clock::duration stillness);
  // Until when the person was last seen to type what was no answer.
  Clock::time_point last_typing() const { return last_typing_; }
  // For a question that has closed by itself: drops the keys that are on their way to it. False
  // after Ctrl-C.
  Task<bool> drop_late_keys();

 private:
  virtual Task<TerminalInput> next_input() = 0;
  // Gives input that is not for the question to whatever else reads the terminal.
  virtual void pass_on(std::string_view bytes) = 0;

  Task<> gather_until_still(Clock::duration stillness);
  Task<> gather_late_keys();
  bool is_interrupted() const;

  TerminalInput gathered_;  // kept here, as a question may close at any moment
  bool offered_ = false;
  Clock::time_point last_key_;
  Clock::time_point last_typing_;
};

}  // namespace postern

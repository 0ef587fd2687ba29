// A question on the real terminal, which the sandbox can neither hide nor answer.
#pragma once

#include "sandbox-glue/terminal/relay.hpp"

namespace postern {

inline constexpr char interrupt_key = '\x03';

// The sandbox's output waits for as long as this lives. All text must be printable ASCII.
class Dialog {
 public:
  explicit Dialog(TerminalRelay& relay);
  Dialog(const Dialog&) = delete;
  Dialog& operator=(const Dialog&) = delete;
  ~Dialog();

  Task<> show(std::vector<std::string> lines);
  // Offers `choices` once the keyboard has been still for a moment, and gives one of `keys` or
  // `interrupt_key`. A key counts only when it comes alone: typing and replies come in bursts.
  Task<char> choose(std::string choices, std::string keys);
  // Puts the command's screen back.
  Task<> close(std::string outcome);

 private:
  Task<TerminalInput> input_until_still(Clock::duration stillness, TerminalInput input);

  TerminalRelay& relay_;
  ScreenModes modes_;
  bool own_screen_;  // the alternate one, so that the command's stays as it is
  bool holding_ = true;
};

}  // namespace postern

// A question on the real terminal, which the sandbox can neither hide nor answer.
#pragma once

#include "sandbox-glue/terminal/relay.hpp"

namespace postern {

// The sandbox's output waits for as long as this lives. All text must be printable ASCII.
class Dialog final : public Keyboard {
 public:
  explicit Dialog(TerminalRelay& relay);
  ~Dialog() override;

  Task<> show(std::vector<std::string> lines);
  Task<> say(std::string line) override;
  // Puts the command's screen back.
  Task<> close();

 private:
  Task<TerminalInput> next_input() override { return relay_.next_input(); }
  void pass_on(std::string_view bytes) override { relay_.type(bytes); }

  TerminalRelay& relay_;
  ScreenModes modes_;
  bool own_screen_;  // the alternate one, so that the command's stays as it is
  bool holding_ = true;
};

}  // namespace postern

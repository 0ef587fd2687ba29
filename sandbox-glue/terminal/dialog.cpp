#include "sandbox-glue/terminal/dialog.hpp"

#include <fmt/core.h>

namespace postern {
namespace {

// Direct colours, because the sandbox can redefine the palette and the defaults.
std::string dialog_line(std::string_view text) {
  return fmt::format("\x1b[38;2;255;255;255;48;2;0;48;96m{}\x1b[K\x1b[0m\r\n", text);
}

}  // namespace

Dialog::Dialog(TerminalRelay& relay)
    : relay_(relay),
      modes_(relay.device().modes()),
      own_screen_(!modes_.alternate_screen && relay.command_draws_screen()) {
  relay_.hold(true);
}

Dialog::~Dialog() {
  if (holding_) relay_.hold(false);
}

Task<> Dialog::show(std::vector<std::string> lines) {
  std::string text(make_text_legible);
  if (own_screen_) text += "\x1b[?1049h";
  text += own_screen_ || modes_.alternate_screen ? "\x1b[H\x1b[2J" : "\r\n\x1b[J";
  if (modes_.keys_are_sequences()) text += "\x1b[>0u";
  for (const auto& line : lines) text += dialog_line(line);
  co_await relay_.device().write(text + "\a");
}

Task<> Dialog::say(std::string line) {
  return relay_.device().write(dialog_line(line));
}

Task<> Dialog::close() {
  std::string text;
  if (modes_.keys_are_sequences()) text += "\x1b[<u";
  if (modes_.alternate_screen) text += "\x1b[H\x1b[2J";
  if (own_screen_) text += "\x1b[?1049l";
  co_await relay_.device().write(text);
  holding_ = false;
  relay_.hold(false);
  if (modes_.alternate_screen) co_await relay_.make_command_redraw();
}

}  // namespace postern

#include "sandbox-glue/terminal/dialog.hpp"

#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds stillness_before_key{600};
constexpr std::chrono::milliseconds stillness_after_key{250};
constexpr std::size_t max_dialog_input = 65536;

// Direct colours, because the sandbox can redefine the palette and the defaults.
std::string dialog_line(std::string_view text) {
  return fmt::format("\x1b[38;2;255;255;255;48;2;0;48;96m{}\x1b[K\x1b[0m\r\n", text);
}

// Ctrl-C counts even inside a sequence that never ended, since it can only refuse.
bool interrupts(const TerminalInput& input) {
  return input.bytes.contains(interrupt_key);
}

}  // namespace

Dialog::Dialog(TerminalRelay& relay)
    : relay_(relay),
      modes_(relay.modes()),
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
  if (modes_.keys_as_sequences) text += "\x1b[>0u";
  for (const auto& line : lines) text += dialog_line(line);
  co_await relay_.device().write(text + "\a");
}

Task<char> Dialog::choose(std::string choices, std::string keys) {
  TerminalInput input;
  input = co_await input_until_still(stillness_before_key, input);
  if (interrupts(input)) co_return interrupt_key;
  relay_.type(input.bytes);
  co_await relay_.device().write(dialog_line(choices));
  while (true) {
    input = co_await relay_.next_input();
    input = co_await input_until_still(stillness_after_key, input);
    const auto key = input.keys.substr(0, input.keys.find_last_not_of("\r\n") + 1);
    if (input.sequences.empty() && key.size() == 1 && keys.contains(to_lower(key[0]))) {
      co_return to_lower(key[0]);
    }
    if (!input.keys.empty()) input = co_await input_until_still(stillness_before_key, input);
    if (interrupts(input)) co_return interrupt_key;
    relay_.type(input.sequences);
  }
}

Task<TerminalInput> Dialog::input_until_still(Clock::duration stillness, TerminalInput input) {
  while (!interrupts(input)) {
    const auto more = co_await within(stillness, relay_.next_input());
    if (!more) break;
    if (input.bytes.size() > max_dialog_input && !interrupts(*more)) continue;
    input.bytes += more->bytes;
    input.keys += more->keys;
    input.sequences += more->sequences;
  }
  co_return input;
}

Task<> Dialog::close(std::string outcome) {
  std::string text = dialog_line(outcome);
  if (modes_.keys_as_sequences) text += "\x1b[<u";
  if (modes_.alternate_screen) text += "\x1b[H\x1b[2J";
  if (own_screen_) text += "\x1b[?1049l";
  co_await relay_.device().write(text);
  holding_ = false;
  relay_.hold(false);
  if (modes_.alternate_screen) co_await relay_.make_command_redraw();
}

}  // namespace postern

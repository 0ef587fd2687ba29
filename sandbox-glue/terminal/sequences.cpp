#include "sandbox-glue/terminal/sequences.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr char escape_byte = '\x1b';
constexpr std::size_t max_sequence_parameters = 64;

struct PrivateMode {
  int number;
  bool usually_set = false;
  bool reports = false;
};
constexpr std::array private_mode_table{
    PrivateMode{1},                  // application cursor keys
    PrivateMode{5},                  // reverse video
    PrivateMode{7, true},            // wrapping
    PrivateMode{25, true},           // the cursor
    PrivateMode{66},                 // application keypad
    PrivateMode{69},                 // side margins
    PrivateMode{2004},               // bracketed paste
    PrivateMode{2026},               // synchronized output
    PrivateMode{1004, false, true},  // focus
    PrivateMode{2031, false, true},  // changes of colour scheme
    PrivateMode{2048, false, true},  // resizes
    PrivateMode{9001, false, true},  // Windows Terminal's keys
    // The mouse, and its encodings.
    PrivateMode{9, false, true}, PrivateMode{1000, false, true}, PrivateMode{1001, false, true},
    PrivateMode{1002, false, true}, PrivateMode{1003, false, true}, PrivateMode{1005},
    PrivateMode{1006}, PrivateMode{1015}, PrivateMode{1016}};
static_assert(private_mode_table.size() <= 32);

std::uint32_t bit_of(const PrivateMode& mode) {
  return 1U << static_cast<unsigned>(&mode - private_mode_table.data());
}

std::string keyboard_pops(int count) {
  return count > 0 ? fmt::format("\x1b[<{}u", count) : "";
}

}  // namespace

SequenceScanner::Kind SequenceScanner::feed(char byte) {
  if (byte == escape_byte) {
    // Also the start of `ESC \`, which ends a string.
    state_ = State::escape;
    return Kind::sequence;
  }
  switch (state_) {
    case State::ground:
      return Kind::plain;
    case State::escape:
      parameters_.clear();
      if (byte == '[') {
        state_ = State::control;
      } else if (std::string_view("]P_^X").contains(byte)) {
        state_ = State::string;
      } else {
        state_ = byte == 'O' || byte == '/' ? State::last_byte : State::ground;
      }
      break;
    case State::control:
      if (byte >= '@' && byte <= '~') {
        state_ = State::ground;
        return Kind::control_end;
      }
      if (parameters_.size() < max_sequence_parameters) parameters_ += byte;
      break;
    case State::string:
      if (byte == '\a') state_ = State::ground;
      break;
    case State::last_byte:
      state_ = State::ground;
      break;
  }
  return Kind::sequence;
}

std::string ScreenModes::undoing() const {
  std::string text = unfinished ? "\x18\x1b\\" : "";
  const auto [on_main, on_alternate] = keyboard_pushes;
  if (alternate_screen) text += keyboard_pops(on_alternate) + "\x1b[?1049l";
  text += keyboard_pops(on_main + (alternate_screen ? 0 : on_alternate));
  if (keyboard_set) text += "\x1b[=0u";
  if (other_keys_modified) text += "\x1b[>4m";
  if (application_keypad) text += "\x1b>";
  if (cursor_shaped) text += "\x1b[0 q";
  for (const PrivateMode& mode : private_mode_table) {
    if ((private_modes & bit_of(mode)) == 0) continue;
    text += fmt::format("\x1b[?{}{}", mode.number, mode.usually_set ? 'h' : 'l');
  }
  if (restyled) text += make_text_legible;
  return text;
}

bool ScreenModes::garbles_input() const {
  return keys_are_sequences() ||
         std::ranges::any_of(private_mode_table, [this](const PrivateMode& mode) {
           return mode.reports && (private_modes & bit_of(mode)) != 0;
         });
}

void ModeTracker::observe(std::string_view output) {
  for (std::size_t at = 0; at < output.size(); ++at) {
    if (scanner_.idle()) at = output.find(escape_byte, at);
    if (at == std::string_view::npos) break;
    if (scanner_.after_escape()) apply_escape(output[at]);
    if (scanner_.feed(output[at]) == SequenceScanner::Kind::control_end) {
      apply_control(scanner_.parameters(), output[at]);
    }
  }
  modes_.unfinished = !scanner_.idle();
}

void ModeTracker::apply_escape(char action) {
  if (action == 'c') modes_ = {};
  if (action == '=' || action == '>') modes_.application_keypad = action == '=';
  if (action == '(' || action == ')') modes_.restyled = true;
}

void ModeTracker::apply_control(std::string_view parameters, char action) {
  const bool sets = action == 'h';
  if (action == 'u') {
    apply_keyboard(parameters);
  } else if (action == 'm' && split_once(parameters, ';').first == ">4") {
    modes_.other_keys_modified = parameters != ">4" && parameters != ">4;0";
  } else if (action == 'q' && parameters.ends_with(' ')) {
    modes_.cursor_shaped = parameters != " " && parameters != "0 ";
  } else if (!parameters.starts_with('?')) {
    // Attributes, margins, and inserting.
    modes_.restyled |= action == 'm' || action == 'r' || sets;
  } else if (sets || action == 'l') {
    for (const auto text : split(parameters.substr(1), ';')) {
      const int number = parse_integer<int>(text).value_or(0);
      if (number == 1049 || number == 1047 || number == 47) modes_.alternate_screen = sets;
      const auto* mode = std::ranges::find(private_mode_table, number, &PrivateMode::number);
      if (mode == private_mode_table.end()) continue;
      modes_.private_modes &= ~bit_of(*mode);
      if (sets != mode->usually_set) modes_.private_modes |= bit_of(*mode);
    }
  }
}

void ModeTracker::apply_keyboard(std::string_view parameters) {
  auto& pushes = modes_.keyboard_pushes[modes_.alternate_screen ? 1 : 0];
  if (parameters.starts_with('>') && pushes < UINT8_MAX) {
    ++pushes;
  } else if (parameters.starts_with('<')) {
    const auto count = parse_integer<unsigned>(parameters.substr(1)).value_or(1);
    pushes = static_cast<std::uint8_t>(pushes - std::min<unsigned>(pushes, count));
  } else if (parameters.starts_with('=') && pushes == 0) {
    modes_.keyboard_set = parameters != "=0" && parameters != "=0;1";
  }
}

}  // namespace postern

#include "sandbox-glue/terminal/sequences.hpp"

#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr char escape_byte = '\x1b';
constexpr std::size_t max_sequence_parameters = 64;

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

void ScreenModes::observe(std::string_view output) {
  for (std::size_t at = 0; at < output.size(); ++at) {
    if (scanner_.idle()) at = output.find(escape_byte, at);
    if (at == std::string_view::npos) return;
    if (scanner_.feed(output[at]) == SequenceScanner::Kind::control_end) {
      apply(scanner_.parameters(), output[at]);
    }
  }
}

void ScreenModes::apply(std::string_view parameters, char action) {
  if (action == 'u' && (parameters.starts_with('>') || parameters.starts_with('='))) {
    keys_as_sequences = true;
  }
  if (!parameters.starts_with('?') || (action != 'h' && action != 'l')) return;
  for (const auto mode : split(parameters.substr(1), ';')) {
    if (mode == "1049" || mode == "1047" || mode == "47") alternate_screen = action == 'h';
    if (mode == "25") cursor_hidden = action == 'l';
  }
}

}  // namespace postern

#include "sandbox-glue/terminal/sequences.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  ModeTracker whole;
  ModeTracker piecewise;
  SequenceScanner scanner;
  whole.observe(input);
  for (const char& byte : input) {
    piecewise.observe({&byte, 1});
    scanner.feed(byte);
    ensure(scanner.parameters().size() <= 64, "a sequence takes bounded room");
  }
  ensure(whole.modes() == piecewise.modes(), "where the output is split changes nothing");
  whole.observe(whole.modes().undoing());
  const ScreenModes& left = whole.modes();
  ensure(left.private_modes == 0 && !left.alternate_screen && !left.unfinished &&
             !left.other_keys_modified && !left.application_keypad && !left.cursor_shaped &&
             !left.keyboard_set && left.keyboard_pushes[0] == 0,
         "undoing leaves no mode set");
  for (const char byte : std::string_view("\x1b]lsa\x1b\\\x1b[?1;2s")) {
    ensure(scanner.feed(byte) != SequenceScanner::Kind::plain, "nothing turns a reply into keys");
  }
}

}  // namespace postern

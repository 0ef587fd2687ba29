#include "sandbox-glue/terminal/sequences.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  ScreenModes whole;
  ScreenModes piecewise;
  SequenceScanner scanner;
  whole.observe(input);
  for (const char& byte : input) {
    piecewise.observe({&byte, 1});
    scanner.feed(byte);
    ensure(scanner.parameters().size() <= 64, "a sequence takes bounded room");
  }
  ensure(whole.alternate_screen == piecewise.alternate_screen &&
             whole.cursor_hidden == piecewise.cursor_hidden &&
             whole.keys_as_sequences == piecewise.keys_as_sequences,
         "where the output is split changes nothing");
  for (const char byte : std::string_view("\x1b]lsa\x1b\\\x1b[?1;2s")) {
    ensure(scanner.feed(byte) != SequenceScanner::Kind::plain, "nothing turns a reply into keys");
  }
}

}  // namespace postern

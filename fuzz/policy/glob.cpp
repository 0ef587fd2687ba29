// The input is a pattern, a line end and a text.
#include "proxy/policy/glob.hpp"

#include "policy/plain_glob.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  const auto end = input.find('\n');
  if (end > 128) return;
  const auto pattern = input.substr(0, end);
  const auto text = input.substr(end + 1);
  ensure(glob_matches(pattern, text) == plain_glob_matches(pattern, text),
         "no short cut changes the result");
}

#include "app/run/resume_hint.hpp"

#include "proxy/core/text.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  constexpr std::string_view start =
      "postern: to resume in the sandbox:\n  postern run -- claude --resume ";
  const std::string hint = resume_hint({"run"}, {"claude"}, input);
  if (hint.empty()) return;
  ensure(hint.starts_with(start) && hint.size() == start.size() + 37, "the hint has one form");
  const std::string id = hint.substr(start.size(), 36);
  ensure(is_alnum(id.front()) && is_alnum_or("-", id) && input.contains(id),
         "only an id comes from the sandbox");
}

}  // namespace postern

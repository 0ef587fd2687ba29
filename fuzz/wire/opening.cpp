#include "proxy/wire/http/http1.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  constexpr std::size_t enough_bytes = 600;
  auto answer = Opening::need_more;
  for (std::size_t size = 0; size <= input.size() && size <= enough_bytes; ++size) {
    const auto next = recognise_opening(input.substr(0, size));
    ensure(answer == Opening::need_more || next == answer, "more input never changes an answer");
    answer = next;
  }
  ensure(answer == recognise_opening(input), "the first bytes settle the answer");
  ensure(input.size() < enough_bytes || answer != Opening::need_more, "the wait is bounded");
}

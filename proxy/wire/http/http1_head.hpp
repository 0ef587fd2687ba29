// The parts of Http1Parser that read a request's whole head or trailer section.
#pragma once

#include "proxy/core/reason.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern::http1 {

inline constexpr std::string_view line_end = "\r\n";
inline constexpr std::size_t empty_lines_before_head = 4;

constexpr bool is_token_char(char c) {
  return is_alnum(c) || std::string_view("!#$%&'*+-.^_`|~").contains(c);
}

// Lines up to and including an empty one. In a request each ends in CRLF, and none is folded.
struct Section {
  std::string_view text;
  std::size_t field_count = 0;
};

Verdict<> read_request_head(Section section, RequestHead& head);
Verdict<> read_trailers(Section section, Fields& trailers);
// Whether the field belongs in a head alone.
bool is_head_only(std::string_view name);
// Refuses those.
Verdict<> check_trailer_names(const Fields& trailers);

}  // namespace postern::http1

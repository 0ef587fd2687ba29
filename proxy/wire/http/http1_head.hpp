// The parts of Http1Parser that read a whole head or trailer section.
#pragma once

#include "proxy/core/reason.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern::http1 {

inline constexpr std::string_view line_end = "\r\n";
inline constexpr std::size_t empty_lines_before_request = 4;

constexpr bool is_token_char(char c) {
  return is_alnum(c) || std::string_view("!#$%&'*+-.^_`|~").contains(c);
}

// Lines up to and including an empty one. Each ends in CRLF and none is folded.
struct Section {
  std::string_view text;
  std::size_t field_count = 0;
};

Verdict<> read_request_head(Section section, RequestHead& head);

// The two methods that change how their replies are framed.
struct Answered {
  bool head = false;
  bool connect = false;
};
Verdict<> read_response_head(Section section, Answered answered, ResponseHead& head);
Verdict<> read_trailers(Section section, Fields& trailers);
// Refuses the fields that belong in a head alone.
Verdict<> check_trailer_names(const Fields& trailers);

}  // namespace postern::http1

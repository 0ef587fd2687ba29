// What holds for requests and replies alike.
#pragma once

#include "proxy/core/ensure.hpp"
#include "wire/http1_reading.hpp"

namespace postern {

inline void ensure_plain_fields(const Fields& fields) {
  using namespace std::string_view_literals;
  for (const auto& [name, value] : fields) {
    ensure(!name.empty() && name.find_first_of(": \t\r\n\0"sv) == std::string::npos,
           "a field name is a token");
    ensure(value.find_first_of("\r\n\0"sv) == std::string::npos, "a value stays on its line");
  }
  ensure(fields.count("content-length") + fields.count("transfer-encoding") <= 1,
         "at most one field frames a message");
}

// `expected` is the head that the next hop should see.
template <class Head>
void ensure_round_trip(const Reading<Head>& first, const Head& expected,
                       std::string_view answered_method = {}) {
  ensure_plain_fields(first.head->fields);
  ensure_plain_fields(first.trailers);
  const auto written = write_message(first);
  const auto second = read_in_pieces<Head>(written, written.size(), answered_method);
  // Writing can add a Host, and a space to each field.
  if (second.reason == Reason::limit_exceeded) return;
  ensure(second.whole && second.rest.empty(), "what we write is exactly one message");
  ensure(!second.doubtful || written.starts_with("HTTP/1.1 204"), "what we write raises no doubt");
  ensure(second.head == expected, "the head reads back as it was parsed");
  ensure(second.body == first.body && second.trailers == first.trailers,
         "the body and the trailers read back as they were parsed");
}

}  // namespace postern

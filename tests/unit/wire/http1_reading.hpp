// Drives an HTTP/1 parser as a connection would, for the unit tests and the fuzz targets.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/core/ensure.hpp"
#include "proxy/wire/http/http1.hpp"

namespace postern {

template <class Head>
struct Reading {
  std::optional<Head> head;
  std::string body;
  Fields trailers;
  bool whole = false;
  bool doubtful = false;
  std::string rest;              // what follows a whole message
  std::optional<Reason> reason;  // of a refusal; a message that is only cut short has none
  std::string detail;

  bool operator==(const Reading&) const = default;
};

// Reads one message from input that arrives `piece` bytes at a time, after which the peer closes.
template <class Head>
Reading<Head> read_in_pieces(std::string_view input, std::size_t piece,
                             std::string_view answered_method = {}) {
  using Event = ParseStep::Event;
  Http1Parser<Head> parser(answered_method);
  Reading<Head> reading;
  std::string buffer;
  while (true) {
    const auto step = parser.next(buffer);
    if (!step) {
      reading.reason = step.error().reason;
      reading.detail = step.error().detail;
      return reading;
    }
    ensure(step->consumed <= buffer.size(), "the parser consumes only what it was given");
    ensure(step->data.empty() == (step->event != Event::data), "data events alone carry data");
    reading.body += step->data;
    buffer.erase(0, step->consumed);
    if (step->event == Event::head) reading.head = parser.take_head();
    if (step->event == Event::end) break;
    if (step->event != Event::need_more) continue;
    if (input.empty()) {
      if (parser.finish()) break;
      return reading;
    }
    buffer += input.substr(0, piece);
    input.remove_prefix(std::min(piece, input.size()));
  }
  reading.whole = true;
  reading.doubtful = parser.is_doubtful();
  reading.trailers = parser.take_trailers();
  reading.rest = buffer.append(input);
  return reading;
}

// Reads one message, and makes sure that where the input is split does not matter.
template <class Head>
Reading<Head> read_message(std::string_view input, std::string_view answered_method = {}) {
  auto reading = read_in_pieces<Head>(input, input.size(), answered_method);
  for (const std::size_t piece : {1U, 2U, 23U}) {
    ensure(reading == read_in_pieces<Head>(input, piece, answered_method),
           "where the input is split does not matter");
  }
  return reading;
}

// A whole message as the proxy would send it on.
template <class Head>
std::string write_message(const Reading<Head>& reading) {
  std::string out;
  write_head(*reading.head, out);
  if (reading.head->framing.kind != Framing::Kind::streamed) return out + reading.body;
  if (!reading.body.empty()) {
    out.append(chunk_start(reading.body.size())).append(reading.body).append(chunk_end);
  }
  return out + last_chunk(reading.trailers);
}

}  // namespace postern

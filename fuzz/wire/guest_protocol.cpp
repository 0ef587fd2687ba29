#include "proxy/wire/guest_protocol.hpp"

#include <string>
#include <utility>

#include "target.hpp"

namespace {

using namespace postern::guest_protocol;

// The payload, and whether it ended.
std::pair<std::string, bool> unframed(std::string_view input, std::size_t step) {
  FrameReader reader;
  std::string payload;
  for (std::size_t at = 0; at < input.size(); at += step) {
    auto bytes = input.substr(at, step);
    for (auto piece = reader.next(bytes); !piece.empty(); piece = reader.next(bytes)) {
      payload += piece;
    }
    postern::ensure(bytes.empty() || reader.ended(), "all input is taken until the end");
  }
  return {payload, reader.ended()};
}

}  // namespace

void postern::fuzz(std::string_view input) {
  if (const auto hello = parse_hello(input)) {
    ensure(write_hello(*hello) == input.substr(0, hello_bytes), "a hello has one spelling");
    input.remove_prefix(hello_bytes);
  }
  const auto whole = unframed(input, input.size());
  ensure(whole == unframed(input, 1) && whole == unframed(input, 3),
         "where the input is split does not matter");

  std::string framed;
  const auto sent = input.substr(0, max_frame_bytes);
  for (const auto piece : {sent, std::string_view()}) {
    framed.append(frame_header(piece.size()).data(), frame_header_bytes).append(piece);
  }
  ensure(unframed(framed + "ignored", 5) == std::pair(std::string(sent), true),
         "what is framed reads back");
}

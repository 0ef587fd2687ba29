#include "proxy/core/encoding.hpp"

#include "target.hpp"

void postern::fuzz(std::string_view input) {
  ensure(from_base64(to_base64(input)) == input, "base64 reads back");
  ensure(from_base64(to_base64url(input)) == input, "URL-safe base64 reads back");
  ensure(percent_decode(percent_encode(input)) == input, "percent-encoding reads back");
  ensure(percent_decode(input).size() <= input.size(), "decoding never grows text");
  if (const auto bytes = from_base64(input)) {
    ensure(from_base64(to_base64(*bytes)) == bytes, "what was decoded encodes again");
  }
}

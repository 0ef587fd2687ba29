#include "proxy/wire/client_hello.hpp"

#include <algorithm>

#include "proxy/wire/byte_reader.hpp"
#include "target.hpp"

namespace postern {
namespace {

// The same handshake bytes, with each record cut in two.
std::string halve_records(std::string_view records) {
  std::string halved;
  for (ByteReader reader(records); reader.has_more();) {
    const auto start = reader.bytes(3);
    const auto payload = reader.counted(2);
    const auto middle = std::min<std::size_t>(payload.size() / 2, 3 + payload.size() % 97);
    for (const auto half : {payload.substr(0, middle), payload.substr(middle)}) {
      if (half.empty()) continue;
      halved += start;
      append_number(static_cast<std::uint32_t>(half.size()), 2, halved);
      halved += half;
    }
  }
  return halved;
}

}  // namespace

void fuzz(std::string_view input) {
  const auto whole = parse_client_hello(input);
  for (std::size_t size = 0; size < input.size(); size += 1 + size / 8) {
    const auto part = parse_client_hello(input.substr(0, size));
    if (part && !*part) continue;
    ensure(part ? whole && *whole == *part : !whole && whole.error().detail == part.error().detail,
           "more input never changes an answer");
  }
  if (!whole || !*whole) return;

  auto hello = **whole;
  ensure(hello.length <= input.size(), "the hello lies within the input");
  const auto early = parse_client_hello(input.substr(0, hello.length - 1));
  ensure(early && !*early, "no hello is given before its last byte");

  const auto halved = halve_records(input.substr(0, hello.length));
  const auto again = parse_client_hello(halved);
  hello.length = halved.size();
  ensure(again ? *again == hello : again.error().reason == Reason::limit_exceeded,
         "where records end does not matter");
}

}  // namespace postern

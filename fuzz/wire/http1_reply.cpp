#include "target.hpp"
#include "wire/http1_properties.hpp"

void postern::fuzz(std::string_view input) {
  for (const std::string_view method : {"GET", "HEAD", "CONNECT"}) {
    const auto reply = read_message<ResponseHead>(input, method);
    if (!reply.whole) continue;
    ensure(reply.head->status >= 100 && reply.head->status <= 999, "a status has three digits");
    ensure(method != "HEAD" || reply.body.empty(), "a reply to HEAD has no body");

    auto expected = *reply.head;
    expected.version = HttpVersion::http11;
    ensure_round_trip(reply, expected, method);
  }
}

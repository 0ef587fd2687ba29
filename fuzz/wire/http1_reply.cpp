#include "proxy/wire/http/connection_fields.hpp"
#include "target.hpp"
#include "wire/http1_properties.hpp"

void postern::fuzz(std::string_view input) {
  for (const std::string_view method : {"GET", "HEAD", "CONNECT"}) {
    const auto reply = read_message<ResponseHead>(input, method);
    if (!reply.whole) continue;
    ensure(reply.head->status >= 100 && reply.head->status <= 999, "a status has three digits");
    ensure(method != "HEAD" || reply.body.empty(), "a reply to HEAD has no body");
    ensure(keep_alive_time(reply.head->fields).value_or(std::chrono::seconds(0)).count() >= 0,
           "no connection is promised for less than no time");
    const auto used = input.substr(0, input.size() - reply.rest.size());
    if (reply.head->framing.kind != Framing::Kind::until_close) {
      const auto cut = read_message<ResponseHead>(used.substr(0, used.size() - 1), method);
      ensure(!cut.whole || (cut.doubtful && cut.body == reply.body),
             "a reply that is cut short and looks whole has lost none of its body");
    }

    auto expected = *reply.head;
    expected.version = HttpVersion::http11;
    ensure_round_trip(reply, expected, method);
  }
}

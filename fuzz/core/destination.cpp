// Host names, addresses, ranges and destinations: each has one spelling, which parses to itself.
#include "proxy/core/names/destination.hpp"

#include <arpa/inet.h>

#include "proxy/core/text.hpp"
#include "target.hpp"

namespace postern {
namespace {

template <class Value>
void ensure_one_spelling(std::string_view input) {
  const auto value = Value::parse(input);
  if (!value) {
    const auto& message = value.error().message;
    ensure(printable(message, message.size()) == message, "an error is safe for a terminal");
    return;
  }
  const auto again = Value::parse(value->to_string());
  ensure(again && *again == *value, "what we write parses back to what we parsed");
}

}  // namespace

void fuzz(std::string_view input) {
  ensure_one_spelling<Hostname>(input);
  ensure_one_spelling<IpAddress>(input);
  ensure_one_spelling<Host>(input);
  ensure_one_spelling<Cidr>(input);
  ensure_one_spelling<Endpoint>(input);
  ensure_one_spelling<Destination>(input);

  if (const auto name = Hostname::parse(input)) {
    const auto& text = name->to_string();
    ensure(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos,
           "a name is plain lower-case ASCII");
    ensure(!text.ends_with('.') && !text.contains(".."), "a name has no empty label");
    in_addr address{};
    ensure(inet_aton(text.c_str(), &address) == 0, "no resolver takes a name for an address");
  }
}

}  // namespace postern

#include "proxy/wire/http/connection_fields.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

bool is_any_word_of(std::string_view word, std::initializer_list<std::string_view> words) {
  const auto is_it = [word](std::string_view one) { return equals_ignoring_case(one, word); };
  return std::ranges::any_of(words, is_it);
}

}  // namespace

std::optional<std::chrono::seconds> keep_alive_time(const Fields& fields) {
  std::optional<std::chrono::seconds> shortest;
  for (const auto item : fields.items("keep-alive")) {
    const auto [name, value] = split_once(item, '=');
    const auto number = parse_integer<std::uint32_t>(trim(split_once(value, ';').first));
    const bool is_spent = number == 0U && equals_ignoring_case(trim(name), "max");
    if (!number || !(is_spent || equals_ignoring_case(trim(name), "timeout"))) continue;
    const std::chrono::seconds time(*number);
    shortest = std::min(shortest.value_or(time), time);
  }
  return shortest;
}

bool logs_connection_in(const Fields& fields) {
  return std::ranges::any_of(fields, [](const Field& field) {
    if (!equals_ignoring_case(field.name, "authorization")) return false;
    const auto scheme = std::string_view(field.value).substr(0, field.value.find_first_of(" \t"));
    return is_any_word_of(scheme, {"NTLM", "Negotiate", "Nego2", "Kerberos"});
  });
}

std::optional<std::string_view> foreign_upgrade(const RequestHead& request) {
  const auto offers = request.fields.items("upgrade");
  if (offers.empty() || request.version != HttpVersion::http11 ||
      !request.fields.has_item("connection", "upgrade")) {
    return std::nullopt;
  }
  for (const auto offer : offers) {
    const auto name = split_once(offer, '/').first;
    if (!is_any_word_of(name, {"websocket", "h2c", "h2", "HTTP", "TLS"})) return offer;
  }
  return std::nullopt;
}

}  // namespace postern

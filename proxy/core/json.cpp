#include "proxy/core/json.hpp"

#include <algorithm>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "proxy/core/encoding.hpp"

namespace postern {
namespace {

// One byte that is not UTF-8, from a path or a request, would make readers refuse the whole.
std::string mend_json(std::string text, bool controls_by_number) {
  const auto stands_out = [controls_by_number](unsigned char c) {
    return c >= 0x80 || (controls_by_number && (c == '\\' || c == 0x7f));
  };
  if (std::ranges::none_of(text, stands_out)) return text;
  std::string mended;
  mended.reserve(text.size());
  for (std::string_view rest = text; !rest.empty();) {
    const auto before = rest;
    std::optional<char32_t> by_number;
    if (!stands_out(static_cast<unsigned char>(rest.front()))) {
      rest = {std::ranges::find_if(rest, stands_out), rest.end()};
    } else if (rest.front() == '\\') {
      const auto letter = std::string_view("btnfr").find(rest[1]);
      if (letter != rest.npos) by_number = U"\b\t\n\f\r"[letter];
      rest.remove_prefix(2);
    } else if (const auto character = take_code_point(rest)) {
      if (controls_by_number && *character < 0xa0) by_number = character;
    } else {
      by_number = U'\ufffd';
      rest.remove_prefix(1);
    }
    if (by_number) {
      mended += "\\u" + to_hex(std::string{static_cast<char>(*by_number >> 8U),
                                           static_cast<char>(*by_number)});
    } else {
      mended += before.substr(0, before.size() - rest.size());
    }
  }
  return mended;
}

}  // namespace

Result<json::value> parse_json(std::string_view text) {
  json::error_code error;
  auto value = json::parse(text, error);
  if (error) return fail("not valid JSON: {}", error.message());
  return value;
}

std::string write_json(const json::value& value) {
  return mend_json(json::serialize(value), false);
}

std::string write_json_for_log(std::string_view text) {
  return mend_json(json::serialize(json::string_view(text)), true);
}

const json::value& json_member(const json::value& object, std::string_view name) {
  static const json::value nothing;
  const auto* found = object.is_object() ? object.get_object().if_contains(name) : nullptr;
  return found != nullptr ? *found : nothing;
}

}  // namespace postern

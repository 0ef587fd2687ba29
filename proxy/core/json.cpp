#include "proxy/core/json.hpp"

#include <algorithm>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "proxy/core/utf8.hpp"

namespace postern {

Result<json::value> parse_json(std::string_view text) {
  json::error_code error;
  auto value = json::parse(text, error);
  if (error) return fail("not valid JSON: {}", error.message());
  return value;
}

std::string write_json(const json::value& value) {
  auto text = json::serialize(value);
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return text;
  // One byte that is not UTF-8, from a path or a request, would make readers refuse the whole.
  std::string valid;
  for (std::string_view rest = text; !rest.empty();) {
    const auto before = rest;
    if (take_code_point(rest)) {
      valid += before.substr(0, before.size() - rest.size());
    } else {
      valid += "\\ufffd";
      rest.remove_prefix(1);
    }
  }
  return valid;
}

}  // namespace postern

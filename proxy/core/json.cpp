#include "proxy/core/json.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

namespace postern {

Result<json::value> parse_json(std::string_view text) {
  json::error_code error;
  auto value = json::parse(text, error);
  if (error) return fail("not valid JSON: {}", error.message());
  return value;
}

std::string write_json(const json::value& value) {
  return json::serialize(value);
}

}  // namespace postern

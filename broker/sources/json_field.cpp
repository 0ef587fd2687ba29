#include "broker/sources/json_field.hpp"

#include "proxy/core/json.hpp"

namespace postern {

Result<Secret> json_field(std::string_view text, std::string_view pointer) {
  const auto document = parse_json(text);
  if (!document) return fail("it is not JSON");
  boost::system::error_code error;
  const auto* field = document->find_pointer(pointer, error);
  if (field == nullptr || !field->is_string() || field->get_string().empty()) {
    return fail("it has no text at {}", pointer);
  }
  return Secret(field->get_string().subview());
}

}  // namespace postern

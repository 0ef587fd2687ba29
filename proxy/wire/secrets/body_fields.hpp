// The top-level fields of a form or a JSON object, and where each value stands in the body.
#pragma once

#include "proxy/core/reason.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

enum class BodyFormat { form, json };

struct BodyField {
  std::string name;   // decoded
  std::string value;  // decoded; JSON that is no string is as it came, and null is empty
  std::size_t offset = 0;
  std::size_t length = 0;  // of the value as it came, with any quotes
  bool doubtful = false;   // only servers that also split a form at `;` would see it
};

// What any of the Content-Types says that the body is.
std::optional<BodyFormat> body_format_of(const Fields& fields);

// In their order, repeated names too. Refuses a body that an origin could read in another way.
Verdict<std::vector<BodyField>> read_body_fields(const Fields& fields, std::string_view body);

// As a field's value is written. Nothing if the format has no way to.
std::optional<std::string> encode_field_value(BodyFormat format, std::string_view value);

}  // namespace postern

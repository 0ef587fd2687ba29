// What every body that a rule reads must be, so that the origin can't read it another way.
#pragma once

#include "proxy/core/json.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// In lower case. Refuses several types, and any character set but UTF-8.
Verdict<std::string> sole_media_type(const Fields& fields);

// Refuses a body that is compressed, or not of this media type.
Verdict<> check_plain_body(const Fields& fields, std::string_view media_type);

// Refuses an object, at any depth, that has a key twice.
Verdict<json::value> parse_unambiguous_json(std::string_view text);

// The member of that name, or null. Refuses an object with another key that a lenient parser could
// take for it, as Go's takes `Name`.
Verdict<const json::value*> sole_member(const json::object& object, std::string_view name);

}  // namespace postern

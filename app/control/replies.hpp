// What the files of routes share.
#pragma once

#include "app/api/documents.hpp"
#include "app/control/api.hpp"

namespace postern {

template <class Document>
OwnReply ok(const Document& document) {
  return json_reply(to_json(document));
}

inline OwnReply bad_request(const Error& error) {
  return problem(400, "bad_request", error.message);
}

// Letters, digits and `marks`, which makes it safe in a path, a file's name and a terminal.
Result<> check_plain_name(std::string_view what, std::string_view name, std::string_view marks);

}  // namespace postern

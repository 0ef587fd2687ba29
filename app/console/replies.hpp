// What the console's routes give. Only the page that is built in uses them.
#pragma once

#include "proxy/core/json.hpp"
#include "proxy/net/http/server.hpp"

namespace postern {

inline OwnReply console_json(const json::value& document) {
  return {write_json(document), "application/json"};
}

inline OwnReply console_problem(int status, const std::string& message) {
  OwnReply reply{message + "\n", "text/plain; charset=utf-8", status};
  if (status == 401) reply.fields.add("WWW-Authenticate", "Bearer");
  return reply;
}

// One of the files of app/console/page, which are built into the binary.
std::optional<OwnReply> console_page_file(std::string_view path);

}  // namespace postern

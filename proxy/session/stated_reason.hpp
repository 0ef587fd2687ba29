// Why a sandbox says that it needs a host. A question that it asks ahead of any request is about
// `GET /`, and the reason travels as that path's query, which no real request's path has.
#pragma once

#include <string>
#include <string_view>

#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {

inline constexpr std::size_t stated_reason_bytes = 200;

inline std::string path_stating(std::string_view reason) {
  return "/?" + to_base64url(reason);
}

// Printable ASCII. Empty for the path of a real request.
inline std::string stated_reason_in(std::string_view path) {
  if (!path.starts_with("/?")) return "";
  return printable(from_base64(path.substr(2)).value_or(""), stated_reason_bytes);
}

inline std::string without_stated_reason(std::string_view path) {
  return std::string(path.starts_with("/?") ? "/" : path);
}

}  // namespace postern

#include "app/console/replies.hpp"

#include <map>

namespace postern {
namespace {

std::string_view page_content_type(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  return "text/plain; charset=utf-8";
}

}  // namespace

std::optional<OwnReply> console_page_file(std::string_view path) {
  static const std::map<std::string_view, std::string_view> files{
#include "console_page.inc"
  };
  if (!path.starts_with('/')) return std::nullopt;
  const auto found = files.find(path == "/" ? std::string_view("index.html") : path.substr(1));
  if (found == files.end()) return std::nullopt;
  return OwnReply{std::string(found->second), page_content_type(found->first)};
}

}  // namespace postern

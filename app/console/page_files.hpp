// The files of app/console/page, which are built into the binary.
#pragma once

#include <optional>
#include <string_view>

namespace postern {

struct PageFile {
  std::string_view content_type;
  std::string_view text;
};

std::optional<PageFile> find_page_file(std::string_view path);

}  // namespace postern

#include "sandbox-glue/git/ignore_list.hpp"

#include <fcntl.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"

namespace postern::view {

Result<> IgnoreList::open(const Path& directory) {
  file_ = directory / ("ignored-" + random_id(8));
  writer_.reset(::open(file_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!writer_) return fail_errno("cannot make {}", shown(file_));
  return {};
}

void IgnoreList::remove() const {
  if (writer_) ::unlink(file_.c_str());
}

Result<> IgnoreList::add_lines(std::string_view lines) const {
  return write_all(writer_.get(), lines);
}

Result<> IgnoreList::add_path(const Path& relative) const {
  std::string line = "/";
  for (const char c : relative.native()) {
    if (std::string_view("*?[\\ ").contains(c)) line.push_back('\\');
    line.push_back(c == '\n' ? '?' : c);
  }
  return add_lines(line + '\n');
}

}  // namespace postern::view

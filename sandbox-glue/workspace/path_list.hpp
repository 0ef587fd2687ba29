// A short list in a file, which runs of one project add to. Each entry ends in NUL.
#pragma once

#include <fcntl.h>

#include <set>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

inline std::set<std::string> read_entries(const Path& file) {
  const auto text = read_file(file).value_or("");
  const auto entries = split(text, '\0');
  return {entries.begin(), entries.end() - 1};
}

inline Result<> append_entry(const Path& file, const std::string& entry) {
  if (auto made = make_private_directory(file.parent_path()); !made) return made;
  const UniqueFd list(::open(file.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
  if (!list) return fail_errno("cannot write {}", file.native());
  return write_all(list.get(), entry + '\0');
}

}  // namespace postern::view

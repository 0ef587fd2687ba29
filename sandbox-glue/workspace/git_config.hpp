// The syntax of git's config files.
#pragma once

#include <optional>

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

struct GitSetting {
  std::string section;  // lower case
  std::optional<std::string> subsection;
  std::string key;                   // lower case
  std::optional<std::string> value;  // a bare key has none
  std::size_t begin = 0;             // its bytes in the file, without the line's end
  std::size_t end = 0;

  // `remote.origin.url`
  std::string name() const;
  // `remote.*.url`
  std::string pattern() const;
  // `[remote "origin"]`
  std::string header() const;
  // `url = …`, quoted only if it has to be.
  std::string to_line() const;
  // With a section header of its own.
  std::string to_text() const;
};

// Nothing for a file that git would refuse, or that it might read in another way than we do.
std::optional<std::vector<GitSetting>> parse_git_config(std::string_view text);
// Empty for such a file, and for one that can't be read.
std::vector<GitSetting> read_git_config(const Path& file);

}  // namespace postern::view

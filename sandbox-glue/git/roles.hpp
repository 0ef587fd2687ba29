// What each path in a git directory is to the host's git, and so what a write to it may do.
#pragma once

#include <string>
#include <string_view>

#include "proxy/core/result.hpp"

namespace postern::view {

enum class GitRole {
  data,       // runs nothing, so it is shared as it is
  held,       // not known to be harmless, so the sandbox gets a copy
  lock,       // may be renamed to one of those below, so only its maker may touch it
  config,     // shared by setting
  index,      // shared once it has been read
  text,       // shared as `text_for_host` has it
  read_only,  // only the host writes it
};

struct GitPlace {
  GitRole role;
  // These are parts of the path that was given.
  std::string_view git_directory;  // the innermost: a submodule's, a worktree's or the repository's
  std::string_view worktree;       // the git directory of the linked worktree that it lies in
  std::string_view name;           // below `git_directory`
};

// The first `root` bytes of `path` name a repository's git directory, and the first `known` name
// that or one within it. No submodule can be given a config or hooks that count as data.
GitPlace place_in_git(std::string_view path, std::size_t root, std::size_t known,
                      bool is_directory);

// What the host may have under that `name`, where it has `before`. Commands in a list of steps
// become comments, unless they are the host's own.
Result<std::string> text_for_host(std::string_view name, std::string_view text,
                                  std::string_view before);
// Undoes that.
std::string text_for_sandbox(std::string_view text);

}  // namespace postern::view

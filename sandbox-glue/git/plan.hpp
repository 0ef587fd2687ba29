// What the server of git's views is told at its start.
#pragma once

#include <map>

#include "sandbox-glue/git/index.hpp"
#include "sandbox-glue/git/roles.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

enum class Standing : char {
  free,     // the sandbox may remove it, or give it another checkout
  fixed,    // the host's git goes there from a checkout, so it must stay a git directory
  foreign,  // the sandbox can't write its checkout, so its HEAD and index are not to be changed
};

struct KnownGitDirectory {
  Standing standing = Standing::free;
  bool looks_locked = false;  // a worktree that git must neither prune nor remove
  IndexPaths submodules;      // the gitlinks whose `.git` the sandbox can't replace
  IndexPaths hidden;          // the entries that the sandbox sees with `skip-worktree`
  Path fenced_checkout;       // its checkout, if the sandbox works in a part of that
};

struct GitPlan {
  std::vector<Path> served;  // none lies within another
  std::map<std::string, KnownGitDirectory, std::less<>> known;
  Path working_directory;
  Path checkout;  // as in the request; the server is not told
  Path store;     // the HeldStore's directory, and its two trees
  Path base;
  Path inside;
  std::vector<Path> writable;
  std::vector<Path> lifted;
  std::vector<Path> hidden;
  bool has_roaming_secret = false;
  // By place: the host's text of a config, and the same with placeholders.
  std::map<std::string, std::pair<std::string, std::string>, std::less<>> configs;

  // `root` is the git directory, of those that are served, in which `path` lies.
  GitPlace place_of(const Path& root, std::string_view path, bool is_directory) const;

  std::string encode() const;
  static std::optional<GitPlan> decode(std::string_view bytes);
};

// Whether `place` is one of `directories` or lies below one.
bool lies_in(const std::vector<Path>& directories, const Path& place);

// An extended attribute on the git directory of a worktree that a sandbox has made.
inline constexpr const char* made_by_sandbox = "user.postern.worktree";

}  // namespace postern::view

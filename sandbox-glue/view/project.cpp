#include "sandbox-glue/view/project.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <fmt/core.h>

#include "proxy/core/files.hpp"
#include "sandbox-glue/git/plan.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

bool is_this_users(const Path& place) {
  struct stat status{};
  return ::lstat(place.c_str(), &status) == 0 && status.st_uid == ::geteuid();
}

bool may_be_project(const Path& place) {
  const char* home = std::getenv("HOME");
  return is_this_users(place) && !objection_to(place, home != nullptr ? home : "");
}

// As git does, this passes over a `.git` directory that is no repository, and stays on one file
// system.
std::optional<Path> nearest_checkout(const Path& here) {
  std::optional<dev_t> device;
  for (Path above = here; above.has_relative_path(); above = above.parent_path()) {
    struct stat status{};
    if (::stat(above.c_str(), &status) != 0) continue;
    if (std::exchange(device, status.st_dev).value_or(status.st_dev) != status.st_dev) break;
    if (is_file(above / ".git") || !is_missing(above / ".git/HEAD")) return above;
  }
  return std::nullopt;
}

}  // namespace

Path home_of_account() {
  static const Path home = [] {
    const passwd* account = ::getpwuid(::getuid());
    return account != nullptr && account->pw_dir != nullptr ? account->pw_dir : "";
  }();
  return home;
}

std::optional<std::string> objection_to(const Path& place, const Path& home) {
  for (const auto& other : {home, home_of_account()}) {
    if (other.is_absolute() && contains(place, resolve(other).path)) {
      return fmt::format("contains the home directory {}, with its keys and tokens", shown(other));
    }
  }
  for (const char* shared : {"/tmp", "/var/tmp", "/run", "/dev", "/proc"}) {
    if (contains(place, shared)) return fmt::format("would replace the sandbox's own {}", shared);
  }
  if (contains("/proc", place)) return "shows the host's processes";
  return std::nullopt;
}

bool is_made_in_a_run(const Path& checkout) {
  const Path place = git_directory_of(checkout).value_or(Path());
  return ::lgetxattr(place.c_str(), made_in_a_run, nullptr, 0) >= 0 ||
         ::lgetxattr(place.c_str(), made_by_sandbox, nullptr, 0) >= 0;
}

Project find_project(const Path& working_directory) {
  const Path here = resolve(working_directory).path;
  const auto found = nearest_checkout(here);
  const auto git_directory = found ? git_directory_of(*found) : std::nullopt;
  if (!found || !git_directory) return {here, here};
  const Path& checkout = *found;
  if (!may_be_project(checkout) || !is_this_users(checkout / ".git") ||
      !is_this_users(*git_directory) || contains(*git_directory, here)) {
    return {here, here};
  }
  const Path common = common_directory_of(*git_directory);
  const Path root = common.filename() == ".git" ? common.parent_path() : common;
  // A sandbox in the checkout could have written both ends of a way that stays within it.
  if (common == *git_directory || contains(checkout, root) || !may_be_project(root) ||
      !acknowledges(*git_directory, checkout)) {
    return {checkout, checkout};
  }
  // A sandbox's worktree belongs to the project only where that place did anyway.
  if (is_made_in_a_run(checkout) && find_project(checkout.parent_path()).root != root) {
    return {checkout, checkout};
  }
  return {checkout, root};
}

}  // namespace postern::view

#include "sandbox-glue/view/grants.hpp"

#include <pwd.h>

#include <algorithm>

#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

Path home_of_account() {
  const passwd* account = ::getpwuid(::getuid());
  return account != nullptr && account->pw_dir != nullptr ? account->pw_dir : "";
}

// Why `place` can't be given to a sandbox.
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

Result<Resolved> resolve_grant(std::string_view flag, const Path& path, const Path& base,
                               const Path& home) {
  auto resolved = resolve(anchored(path.native(), base, home));
  if (!resolved.exists) {
    return fail("{} {}: it does not exist; create it first", flag, shown(path));
  }
  if (const auto objection = objection_to(resolved.path, home)) {
    return fail("{} {}: it {}; name only what the command needs", flag, shown(path), *objection);
  }
  return resolved;
}

void mount_repository(Mounts& mounts, Grants& grants, const Path& home) {
  const auto& checkout = grants.working_directory;
  if (const auto git_directory = git_directory_of(checkout)) {
    const auto common = common_directory_of(*git_directory);
    if (mounts.shows(common)) return;
    if (acknowledges(*git_directory, checkout) && !objection_to(common, home)) {
      mounts.add(common, MountKind::writable);
      grants.repository = common;
    } else {
      grants.warnings.push_back(fmt::format(
          "git won't work: .git leads to {}, which does not list this directory as its worktree; "
          "if it is yours, add it with --write",
          shown(common)));
    }
    return;
  }
  for (Path above = checkout.parent_path(); !objection_to(above, home);
       above = above.parent_path()) {
    if (!present(above / ".git")) continue;
    if (!mounts.shows(above)) {
      grants.warnings.push_back(fmt::format(
          "git won't work: the repository {0} is out of view; run from there, or add --write {0}",
          shown(above)));
    }
    return;
  }
}

}  // namespace

Resolved find_home(const Environment& host) {
  for (const auto& home : {Path(value_of(host, "HOME")), home_of_account()}) {
    if (!home.is_absolute()) continue;
    if (auto resolved = resolve(home); resolved.path != "/") return resolved;
  }
  return {.path = "/home/sandbox"};
}

Result<Grants> mount_grants(Mounts& mounts, const ViewRequest& request, const Path& home) {
  std::vector<Resolved> granted{resolve(request.working_directory)};
  Grants grants{.working_directory = granted.front().path};
  const auto& base = grants.working_directory;
  if (const auto objection = objection_to(base, home)) {
    return fail("the working directory {} {}; change to a project's directory first", shown(base),
                *objection);
  }
  mounts.add(base, MountKind::writable);
  grants.writable.push_back(base);

  for (const auto& path : request.write) {
    auto resolved = resolve_grant("--write", path, base, home);
    if (!resolved) return pass(resolved);
    if (!mounts.is_writable(resolved->path)) mounts.add(resolved->path, MountKind::writable);
    grants.writable.push_back(resolved->path);
    granted.push_back(std::move(*resolved));
  }
  for (const auto& path : request.read) {
    auto resolved = resolve_grant("--read", path, base, home);
    if (!resolved) return pass(resolved);
    grants.readable.push_back(resolved->path);
    granted.push_back(std::move(*resolved));
  }
  for (const auto& resolved : granted) {
    const auto* link = mounts.replaceable_link(resolved);
    if (link != nullptr && !contains(base, resolved.path)) {
      return fail(
          "{} is a symbolic link that a sandbox could have made or changed; if {} is what you "
          "mean, name that",
          shown(link->place), shown(resolved.path));
    }
  }
  for (const auto& place : grants.readable) mounts.add(place, MountKind::read_only);
  for (const auto& resolved : granted) mounts.add_links(resolved);
  mount_repository(mounts, grants, home);
  return grants;
}

}  // namespace postern::view

#include "sandbox-glue/view/grants.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "sandbox-glue/view/project.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

bool is_device(const Path& place) {
  std::error_code ignored;
  return std::filesystem::is_character_file(place, ignored) ||
         std::filesystem::is_block_file(place, ignored) ||
         (contains("/dev", place) && is_folder(place) && !contains("/dev/shm", place) &&
          !contains("/dev/mqueue", place));
}

Result<> mount_device(Mounts& mounts, const Path& path) {
  auto resolved = resolve(path);
  const Path& place = resolved.path;
  if (!path.is_absolute() || !resolved.exists || !is_device(place) || place == "/dev" ||
      !contains("/dev", place)) {
    return fail("--device {}: name a device in /dev that exists, or a directory of them",
                shown(path));
  }
  // Through the user's terminal, a sandbox could answer its own questions.
  if (contains("/dev/pts", place) || place == "/dev/ptmx" || place == "/dev/tty" ||
      place == "/dev/console") {
    return fail("--device {}: the sandbox has terminals of its own", shown(path));
  }
  const auto is_elsewhere = [](const Link& link) {
    return !contains("/dev", link.place) || contains("/dev/shm", link.place);
  };
  if (std::ranges::any_of(resolved.links, is_elsewhere) || contains("/dev/shm", place)) {
    return fail("--device {}: a sandbox could have made a link on the way; name it in /dev",
                shown(path));
  }
  mounts.add(place, MountKind::device);
  mounts.add_links(resolved);
  return {};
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
  if (is_device(resolved.path)) {
    return fail("{0} {1}: a device could not be opened that way; use --device {1}", flag,
                shown(path));
  }
  return resolved;
}

void mount_repository(Mounts& mounts, Grants& grants, const Path& home) {
  const auto& checkout = grants.checkout;
  const auto git_directory = git_directory_of(checkout);
  if (!git_directory) return;
  const auto common = common_directory_of(*git_directory);
  if (mounts.is_writable(common) || is_among(grants.readable, common)) return;
  const bool is_own = (common == checkout / ".git" && common == *git_directory) ||
                      (acknowledges(*git_directory, checkout) && !objection_to(common, home));
  if (is_own && mounts.is_writable(grants.working_directory)) {
    mounts.add(common, MountKind::writable);
    grants.repository = common;
  } else if (mounts.shows(common)) {
    return;
  } else if (is_own) {
    mounts.add(common, MountKind::read_only);
    grants.readable.push_back(common);
  } else {
    grants.warnings.push_back(fmt::format(
        "git won't work: .git leads to {}, which does not list this directory as its worktree; "
        "if it is yours, add it with --write",
        shown(common)));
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
  Grants grants{.working_directory = granted.front().path, .checkout = request.sharing.checkout};
  const auto& base = grants.working_directory;
  if (const auto objection = objection_to(base, home)) {
    return fail("the working directory {} {}; change to a project's directory first", shown(base),
                *objection);
  }
  mounts.add(base, MountKind::writable);
  grants.writable.push_back(base);
  mounts.distrust(grants.checkout);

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
  if (!mounts.is_writable(grants.checkout)) add_once(grants.readable, grants.checkout);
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
  for (const auto& path : request.devices) {
    if (auto mounted = mount_device(mounts, path); !mounted) return pass(mounted);
  }
  return grants;
}

}  // namespace postern::view

#include "sandbox-glue/view/grants.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "sandbox-glue/view/project.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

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
  return grants;
}

}  // namespace postern::view

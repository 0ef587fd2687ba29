#include "sandbox-glue/project/sharing.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "sandbox-glue/changes/list.hpp"
#include "sandbox-glue/changes/lock.hpp"
#include "sandbox-glue/git/covered_files.hpp"
#include "sandbox-glue/review/review.hpp"
#include "sandbox-glue/view/home.hpp"
#include "sandbox-glue/view/project.hpp"
#include "sandbox-glue/workspace/mount_points.hpp"
#include "sandbox-glue/workspace/path_list.hpp"

namespace postern::view {
namespace {

Path key_file_of(const Path& state_directory, const Path& directory) {
  return secrets_directory_of(state_directory, directory) / key_file_name;
}

// The key stays under another name, for the doubts and the answers that were noted by it.
Result<> give_up_key(const Path& state_directory, const Path& directory, const Path& project) {
  const Path own = key_file_of(state_directory, directory);
  if (directory == project || is_missing(own)) return {};
  const HeldStore store(state_directory, directory);
  const auto unused = take_lock(store.directory() / mount_points_list_name, IfLocked::give_up);
  if (!unused) return std::unexpected(unused.error());
  if (!*unused || !list_changes(store).empty() || Overlay(store).is_pending() ||
      !list(store.directory() / "git", 1).empty()) {
    return {};
  }
  // The first one becomes the project's, so that its placeholders stay as they are.
  const Path shared = key_file_of(state_directory, project);
  if (auto made = make_private_directory(shared.parent_path()); !made) return made;
  if ((::link(own.c_str(), shared.c_str()) != 0 && errno != EEXIST) ||
      ::rename(own.c_str(), (own.parent_path() / former_key_file_name).c_str()) != 0) {
    if (errno != ENOENT) return fail_errno("cannot move {}", shown(own));
  }
  return {};
}

// Or else a sandbox could uncover a file by making a repository that tracks it.
Result<> inherit_covered_files(const Path& state_directory, const Path& here, const Path& heir) {
  const auto list_of = [&](const Path& directory) {
    return HeldStore(state_directory, directory).directory() / covered_list_name;
  };
  const Path own = list_of(heir);
  for (const auto& directory : up_to("/", here)) {
    const auto entries =
        directory == heir ? std::set<std::string>() : read_entries(list_of(directory));
    if (entries.empty()) continue;
    const auto known = read_entries(own);
    for (const auto& entry : entries) {
      if (known.contains(entry)) continue;
      if (auto added = append_entry(own, entry); !added) return added;
    }
  }
  return {};
}

}  // namespace

std::string state_stem_of(const Path& directory) {
  auto stem = directory.filename().native().substr(0, 40);
  for (char& c : stem) {
    if (!is_alnum(c)) c = '-';
  }
  return stem;
}

std::string state_name_of(const Path& directory) {
  return fmt::format("{}-{}", state_stem_of(directory),
                     to_hex(sha256(directory.native())).substr(0, 24));
}

Path secrets_directory_of(const Path& state_directory, const Path& directory) {
  return state_directory / "secrets" / "v1" / state_name_of(directory);
}

std::vector<Path> up_to(const Path& top, const Path& directory) {
  std::vector<Path> found;
  for (Path above = directory; above.has_relative_path() && contains(top, above);
       above = above.parent_path()) {
    found.push_back(above);
  }
  return found;
}

Sharing find_sharing(const Path& state_directory, const Path& working_directory) {
  const Path here = resolve(working_directory).path;
  const auto [checkout, root] = find_project(here);
  const auto has_key = [&](const Path& directory) {
    return !is_missing(key_file_of(state_directory, directory));
  };
  if (here != checkout) {
    // A sandbox's `git init` takes in no directory that is a project already.
    if (checkout == root && is_made_in_a_run(checkout) &&
        (has_key(here) || !is_missing(private_home_path(state_directory, here)))) {
      return {.checkout = checkout, .project = here, .changes = here, .key = here};
    }
    if (has_key(here)) return {.checkout = checkout, .project = root, .changes = here, .key = here};
  }
  return {.checkout = checkout,
          .project = root,
          .changes = checkout,
          .key = checkout != root && has_key(checkout) ? checkout : root};
}

Result<> settle_sharing(const Path& state_directory, const Path& working_directory) {
  const Path here = resolve(working_directory).path;
  auto sharing = find_sharing(state_directory, here);
  for (const auto& directory : {here, sharing.checkout}) {
    if (sharing.key != directory || sharing.key == sharing.project) continue;
    if (auto done = give_up_key(state_directory, directory, sharing.project); !done) return done;
    sharing = find_sharing(state_directory, here);
  }
  return inherit_covered_files(state_directory, here, sharing.changes);
}

}  // namespace postern::view

#include "sandbox-glue/project/old_homes.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>

#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/project/homes.hpp"
#include "sandbox-glue/view/home.hpp"
#include "sandbox-glue/view/project.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

// A home's name has a hash of its directory, so only a guess can lead back.
void add_tracked_directories(const Path& state_directory, const std::vector<Path>& checkouts,
                             std::vector<Path>& directories) {
  std::set<std::string> stems;
  for (const auto& [name, type] : list(private_home_path(state_directory, "/").parent_path())) {
    if (type == EntryType::directory) stems.insert(name.substr(0, name.rfind('-')));
  }
  for (const auto& checkout : stems.empty() ? std::vector<Path>() : checkouts) {
    add_once(directories, checkout);
    std::set<std::string> tracked;
    for (auto& [path, is_submodule] : read_git_index(git_directory_of(checkout).value_or(""))) {
      for (auto slash = path.rfind('/'); slash != std::string::npos; slash = path.rfind('/')) {
        path.resize(slash);
        if (!tracked.insert(path).second) break;
        if (stems.contains(state_stem_of(path))) add_once(directories, tidy(checkout / path));
      }
    }
  }
}

void merge_home(const Directory& from, const Directory& to, int room) {
  from.unlock();
  to.unlock();
  std::vector<std::string> clashes;
  const auto listed = from.child(".");
  // Sorted, so that a database comes before its journal, which would damage another one.
  for (const auto& name : names_in({&listed})) {
    const auto is_start = [&name](const std::string& clash) { return name.starts_with(clash); };
    const auto inner = from.child(name);
    if (inner) inner->unlock();
    if (!inner && std::ranges::any_of(clashes, is_start)) continue;
    if (to.type_of(name) == EntryType::missing) {
      ::renameat(from.descriptor(), name.c_str(), to.descriptor(), name.c_str());
    } else if (const auto target = to.child(name); inner && target) {
      if (room > 0) merge_home(*inner, *target, room - 1);
      ::unlinkat(from.descriptor(), name.c_str(), AT_REMOVEDIR);
    } else if (!inner && same_tree(from, to, name)) {
      ::unlinkat(from.descriptor(), name.c_str(), 0);
    } else if (!inner) {
      clashes.push_back(name);
    }
  }
}

// Gives the end of a line for the user.
Result<std::string> take_over_home(const Path& state_directory, const Path& old, const Path& home) {
  constexpr int deepest = 100;
  // A live sandbox would see the secrets of files that came in after its start.
  auto source = claim_home(old);
  auto target = source ? claim_home(home) : pass(source);
  if (!target) return pass(target);
  if (!*source || !*target) return fail("a sandbox is using one of them");
  if (auto made = make_private_directory(home); !made) return pass(made);
  const auto from = Directory::open(old);
  const auto to = Directory::open(home);
  if (!from || !to) return fail_errno("cannot open them");
  merge_home(*from, *to, deepest);
  if (::rmdir(old.c_str()) == 0) return "";

  std::string name = "old-" + old.filename().native();
  auto kept = named_home_path(state_directory, name);
  while (kept && !is_missing(*kept)) kept = named_home_path(state_directory, name += '_');
  if (!kept) return pass(kept);
  if (auto made = make_private_directory(kept->parent_path()); !made) return pass(made);
  if (::rename(old.c_str(), kept->c_str()) != 0) return fail_errno("cannot move {}", shown(old));
  return fmt::format("; the files that differ are kept in {}", shown(*kept));
}

}  // namespace

std::vector<Path> checkouts_to_take_over(const Sharing& sharing) {
  const auto git_directory = git_directory_of(sharing.checkout);
  if (!git_directory || is_made_in_a_run(sharing.project) ||
      find_project(sharing.checkout).root != sharing.project) {
    return {};
  }
  std::vector<Path> checkouts{sharing.project};
  const Path worktrees = common_directory_of(*git_directory) / "worktrees";
  for (const auto& entry : list(worktrees)) {
    if (auto checkout = checkout_of(worktrees / entry.name); !checkout.empty()) {
      checkouts.push_back(std::move(checkout));
    }
  }
  return checkouts;
}

std::vector<std::string> take_over_old_homes(const Path& state_directory,
                                             const Path& working_directory,
                                             const Sharing& sharing) {
  const Path home = private_home_path(state_directory, sharing.project);
  const auto checkouts = checkouts_to_take_over(sharing);
  if (checkouts.empty()) return {};
  auto directories = up_to(sharing.checkout, resolve(working_directory).path);
  if (!knows_project_of(home)) add_tracked_directories(state_directory, checkouts, directories);

  std::vector<std::string> lines;
  for (const auto& directory : directories) {
    const Path old = private_home_path(state_directory, directory);
    if (old == home || is_missing(old) || is_missing(directory) ||
        find_project(directory).root != sharing.project) {
      continue;
    }
    const auto taken = take_over_home(state_directory, old, home);
    lines.push_back(taken ? fmt::format("the home of {} has joined that of its repository{}",
                                        shown(directory), *taken)
                          : fmt::format("the home of {} joins that of its repository at a later "
                                        "run there: {}",
                                        shown(directory), taken.error().message));
  }
  return lines;
}

}  // namespace postern::view

#include "sandbox-glue/review/private_git.hpp"

#include <sys/mount.h>

#include <algorithm>
#include <ranges>

#include "sandbox-glue/changes/lock.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/review/bring_over.hpp"
#include "sandbox-glue/review/git_files.hpp"
#include "sandbox-glue/review/git_settings.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

bool lies_in_any(const auto& roots, const Path& place) {
  return std::ranges::any_of(roots, [&place](const Path& root) { return contains(root, place); });
}

// All that the host's git reads, in the writable directories, to find its repositories.
struct GitPlaces {
  void add_repository(const Path& git_directory) {
    const auto common = common_directory_of(git_directory);
    for (const auto& directory : {git_directory, common}) {
      if (lies_in_any(writable, directory)) directories.insert(directory);
    }
    for (const auto& worktree : list(common / "worktrees")) {
      add_checkout(checkout_of(common / "worktrees" / worktree.name));
    }
  }

  void add_checkout(const Path& checkout) {
    if (!lies_in_any(writable, checkout) || !seen.insert(checkout).second) return;
    const auto way = follow_dot_git(checkout);
    for (const auto& link : way.links) {
      if (lies_in_any(writable, link.place)) fixed.insert(link.place);
    }
    if (!way.exists || !is_folder(way.path)) {
      if (is_file(checkout / "HEAD") && is_folder(checkout / "objects")) add_repository(checkout);
      if (is_file(way.path)) fixed.insert(way.path);
      return;
    }
    add_repository(way.path);
    for (const auto& entry : read_git_index(way.path)) {
      if (entry.is_submodule) add_submodule(tidy(checkout / entry.path));
    }
  }

  void add_submodule(const Path& checkout) {
    if (!lies_in_any(writable, checkout)) return;
    const auto type = look_at(checkout).type;
    if (const auto obstacle = obstacle_above(checkout)) {
      fixed.insert(*obstacle);
    } else if (is_file(follow_dot_git(checkout).path / "HEAD")) {
      add_checkout(checkout);
    } else if (type == EntryType::missing ||
               (type == EntryType::directory && names_at(checkout).empty())) {
      vacant.insert(checkout);
    } else {
      fixed.insert(checkout);
    }
  }

  const std::vector<Path>& writable;
  std::set<Path> seen;
  std::set<Path> directories;
  std::set<Path> fixed;   // `.git` files and links, and what is in a submodule's place
  std::set<Path> vacant;  // submodules that are not checked out
};

struct GitBind {
  Path source;
  bool read_only = false;
};
using GitBinds = std::map<Path, GitBind>;  // parents sort before their children

// A link is mounted on too, so that it can't be replaced.
UniqueFd open_git_entry(const Path& place) {
  const auto parent = open_directory(place.parent_path());
  return UniqueFd(parent ? ::openat(parent->descriptor(), place.filename().c_str(),
                                    O_PATH | O_NOFOLLOW | O_CLOEXEC)
                         : -1);
}

Result<> mount_git_binds(const GitBinds& binds) {
  // Each source is taken before anything covers it.
  std::vector<UniqueFd> trees;
  trees.reserve(binds.size());
  for (const auto& [place, bind] : binds) {
    const auto source = open_git_entry(bind.source);
    const auto& tree = trees.emplace_back(::open_tree(
        source.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE));
    mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY};
    if (!tree || (bind.read_only && ::mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE,
                                                    &read_only, sizeof read_only) != 0)) {
      return fail_errno("cannot mount {}", shown(bind.source));
    }
  }
  for (auto tree = trees.begin(); const auto& [place, bind] : binds) {
    if (::move_mount((tree++)->get(), "", open_git_entry(place).get(), "",
                     MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0) {
      return fail_errno("cannot mount on {}", shown(place));
    }
  }
  return {};
}

void bind_git_copy(const GitCopy& copy, const GitViewRequest& request, GitBinds& binds) {
  const auto& record = copy.record();
  binds[record.place] = {copy.inside(record.place)};
  for (const auto& borrowed : record.borrowed) {
    const auto point = GitCopy::mount_point_of(borrowed);
    const bool is_hidden = std::ranges::any_of(
        request.hidden, [&borrowed](const Path& place) { return contains(borrowed, place); });
    if (!is_hidden && open_directory(borrowed) && make_directory(copy.inside(point))) {
      binds[point] = {borrowed, true};
    }
  }
  for (const auto& place : request.lifted) {
    if (record.mode == GitMode::live && place != record.place && contains(record.place, place) &&
        open_directory(copy.inside(place))) {
      binds[place] = {place};
    }
  }
}

// The host's `git status` would run a repository that appeared there, so what does is held.
Result<> bind_vacant_submodule(const HeldStore& held, const Path& checkout, GitBinds& binds) {
  using enum HeldStore::Tree;
  if (auto made = make_directory(checkout); !made) return pass(made);
  const bool is_stale =
      list_differences(held.path_of(base, "/"), held.path_of(inside, "/"), checkout).empty();
  for (const auto tree : {base, inside}) {
    auto directory = held.parent_of(tree, checkout / ".git");
    if (!directory) return pass(directory);
    for (const auto& entry : list(directory->handle())) {
      if (is_stale) remove_tree(*directory, entry.name);
    }
  }
  binds[checkout] = {held.path_of(inside, checkout)};
  return {};
}

// A mount point can't be renamed, but the directories above it can.
void pin_git_parents(const std::set<Path>& places, const std::vector<Path>& writable,
                     GitBinds& binds) {
  for (const auto& place : places) {
    for (Path above = place.parent_path(); lies_in_any(writable, above.parent_path());
         above = above.parent_path()) {
      if (!lies_in_any(places, above)) binds.try_emplace(above, above);
    }
  }
}

void add_brought_lines(const HeldStore& held, const GitCopy& copy, const Path& project,
                       std::vector<std::string>& notes) {
  auto lines = bring_over(held, copy, project);
  if (!lines) lines = std::vector{std::move(lines.error().message)};
  std::ranges::move(*lines, std::back_inserter(notes));
}

}  // namespace

Result<> PrivateGit::make_copies(const std::set<Path>& places, const GitViewRequest& request,
                                 GitMode mode) {
  auto pending = mode == GitMode::review ? GitCopy::unused(held_, mode) : std::vector<GitCopy>();
  if (!pending) return pass(pending);
  const auto settings = [&](const Path& file) {
    return settings_to_show(held_, request.cover_secrets, file);
  };
  for (const auto& place : places) {
    const auto found = std::ranges::find_if(*pending, [&](const GitCopy& copy) {
      return copy.record().mode == mode && copy.record().place == place;
    });
    if (found != pending->end()) {
      if (const auto top = open_directory(found->inside(place))) top->unlock();
      copies_.push_back(std::move(*found));
      continue;
    }
    auto copy = GitCopy::make(held_, {.place = place, .mode = mode, .writable = request.writable},
                              request.hidden, settings);
    if (!copy) return pass(copy);
    if (auto done = show_held_files(held_, *copy); !done) return done;
    copies_.push_back(std::move(*copy));
  }
  return {};
}

Result<std::unique_ptr<PrivateGit>> PrivateGit::mount(const Stage& stage, const HeldStore& held,
                                                      const GitViewRequest& request, GitMode mode) {
  std::unique_ptr<PrivateGit> git(new PrivateGit(held, request.working_directory));
  GitPlaces found{request.writable};
  for (const auto& checkout : request.repositories) found.add_checkout(checkout);
  for (const auto& root : request.writable) {
    if (is_file(root / "HEAD") && is_folder(root / "objects")) found.add_repository(root);
  }
  std::set<Path> places;
  for (const auto& place : found.directories) {
    if (!lies_in_any(places, place) && !lies_in_any(request.hidden, place)) places.insert(place);
  }
  if (places.empty()) return git;

  GitBinds binds;
  git->covered_ = places;
  std::erase_if(places, [&](const Path& place) {
    if (!is_folder(place / "reftable")) return false;
    binds[place] = {place, true};
    git->warnings_.push_back(
        fmt::format("{} is read-only: a private git directory can't be made of a reftable",
                    shown(place, request.working_directory)));
    return true;
  });
  if (auto made = git->make_copies(places, request, mode); !made) return pass(made);
  for (const auto& copy : git->copies_) bind_git_copy(copy, request, binds);

  if (mode == GitMode::live) {
    git->live_lock_.reset(::open(live_git_lock(held).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    ::flock(git->live_lock_.get(), LOCK_SH);
    for (const auto& place : found.fixed) {
      if (!git->covers(place)) binds[place] = {place, true};
    }
    for (const auto& checkout : found.vacant) {
      if (auto bound = bind_vacant_submodule(held, checkout, binds); !bound) return pass(bound);
    }
    git->covered_.merge(found.fixed);
    git->covered_.merge(found.vacant);
    pin_git_parents(git->covered_, request.writable, binds);
  }
  auto mounted = stage.run([&binds]() -> Result<std::vector<UniqueFd>> {
    if (auto done = mount_git_binds(binds); !done) return pass(done);
    return {};
  });
  if (!mounted) return pass(mounted);
  return git;
}

std::vector<std::string> PrivateGit::recover(const HeldStore& held, const Path& working_directory) {
  auto copies = GitCopy::unused(held);
  if (!copies) return {copies.error().message};
  std::vector<std::string> notes;
  for (const auto& copy : *copies) {
    if (copy.record().mode == GitMode::live)
      add_brought_lines(held, copy, working_directory, notes);
  }
  for (auto& note : notes) note.insert(0, "from an earlier run, ");
  return notes;
}

bool PrivateGit::serves(const Path& git_directory) const {
  return std::ranges::any_of(copies_, [&](const GitCopy& copy) {
    return contains(copy.record().place, git_directory) &&
           std::ranges::any_of(copy.repositories(), [&](const CopiedRepository& repository) {
             return std::ranges::count(repository.worktrees, git_directory) != 0;
           });
  });
}

bool PrivateGit::covers(const Path& place) const {
  return lies_in_any(covered_, place);
}

std::vector<std::string> PrivateGit::finish() {
  live_lock_.reset();
  std::vector<std::string> notes;
  for (const auto& copy : copies_ | std::views::reverse) {
    if (copy.record().mode == GitMode::live)
      add_brought_lines(held_, copy, working_directory_, notes);
  }
  copies_.clear();
  return notes;
}

}  // namespace postern::view

#include "sandbox-glue/git/territory.hpp"

#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>

#include "proxy/core/ensure.hpp"
#include "proxy/core/files.hpp"
#include "sandbox-glue/view/stage.hpp"

namespace postern::view {
namespace {

bool is_at_or_below(std::string_view path, const Path& directory) {
  const auto& above = directory.native();
  return path.starts_with(above) && (path.size() == above.size() || path[above.size()] == '/');
}

}  // namespace

Territory::Territory(GitPlan plan, UniqueFd store, int notes)
    : plan_(std::move(plan)),
      store_(std::move(store)),
      base_(store_.get(), "", plan_.base.filename()),
      inside_(store_.get(), "", plan_.inside.filename()),
      notes_(notes) {}

Result<Territory> Territory::open(GitPlan plan, int notes) {
  auto store = open_place(plan.store);
  if (!store) return pass(store);
  Territory territory(std::move(plan), std::move(*store), notes);
  territory.roots_.reserve(territory.plan_.served.size());
  for (const auto& place : territory.plan_.served) {
    auto directory = open_place(place);
    if (!directory) return pass(directory);
    Subtree files(directory->get(), place);
    territory.roots_.push_back({std::move(*directory), std::move(files)});
  }
  return territory;
}

std::vector<int> Territory::descriptors() const {
  std::vector<int> numbers{store_.get()};
  numbers.reserve(1 + roots_.size());
  for (const auto& root : roots_) numbers.push_back(root.directory.get());
  return numbers;
}

std::size_t Territory::index_of(std::string_view path) const {
  const auto found = std::ranges::find_if(
      plan_.served, [path](const Path& root) { return is_at_or_below(path, root); });
  ensure(found != plan_.served.end(), "a path lies in a directory that is served");
  return static_cast<std::size_t>(found - plan_.served.begin());
}

GitPlace Territory::place_of(std::string_view path, bool is_directory) const {
  return plan_.place_of(plan_.served[index_of(path)], path, is_directory);
}

const KnownGitDirectory& Territory::about(const GitPlace& place) const {
  static const KnownGitDirectory made_inside;
  static const KnownGitDirectory made_outside{.standing = Standing::foreign, .looks_locked = true};
  if (const auto found = plan_.known.find(place.git_directory); found != plan_.known.end()) {
    return found->second;
  }
  const bool is_outside = !place.worktree.empty() && !plan_.known.contains(place.worktree) &&
                          host(place.worktree).status(place.worktree).has_value();
  return is_outside ? made_outside : made_inside;
}

bool Territory::is_hidden(std::string_view path) const {
  return std::ranges::any_of(plan_.hidden,
                             [path](const Path& hidden) { return is_at_or_below(path, hidden); });
}

bool Territory::is_lifted(std::string_view path) const {
  return std::ranges::any_of(plan_.lifted,
                             [path](const Path& lifted) { return is_at_or_below(path, lifted); });
}

bool Territory::may_be_checkout(const Path& place) const {
  return lies_in(plan_.writable, place) && !lies_in(plan_.served, place);
}

bool Territory::may_be_submodule(const Path& place) const {
  return may_be_checkout(place) && std::ranges::any_of(plan_.writable, [&](const Path& top) {
           return contains(top, place) && top != place &&
                  !place.native().substr(top.native().size()).contains("/.");
         });
}

void Territory::adopt_worktree(std::string_view path) {
  plan_.known.insert_or_assign(std::string(path), KnownGitDirectory());
  // Where this fails, a later run takes the worktree for the user's, and only guards it better.
  if (const auto directory = host(path).open(path, O_RDONLY | O_DIRECTORY)) {
    ::fsetxattr(directory->get(), made_by_sandbox, "1", 1, 0);
  }
}

void Territory::forget_worktree(std::string_view path) {
  if (parent_of(path).ends_with("/worktrees")) plan_.known.erase(std::string(path));
}

void Territory::note(std::string_view path, std::string_view text) {
  constexpr std::size_t most_notes = 30;
  if (noted_.size() > most_notes) return;
  auto line = fmt::format("{}: {}\n", shown(path, plan_.working_directory), text);
  if (!noted_.insert(line).second) return;
  if (noted_.size() > most_notes) line = "there was more of this kind in git's directories\n";
  std::ignore = write_all(notes_, line);
}

}  // namespace postern::view

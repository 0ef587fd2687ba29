#include "sandbox-glue/workspace/guard.hpp"

#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>

#include "proxy/core/files.hpp"
#include "proxy/io/loop.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/scan.hpp"

namespace postern::view {
namespace {

// Each holds a descriptor. Those beyond are checked once, at the end.
constexpr std::size_t most_guarded_repositories = 400;

// Closing an inotify descriptor that has watches blocks for some 10 ms, so a command that is over
// at once is left to the last check.
constexpr std::chrono::milliseconds watch_delay{30};

}  // namespace

Guard::Guard(const Mounts& mounts, Path working_directory)
    : mounts_(mounts), notes_(std::move(working_directory)) {}

void Guard::add_root(const Path& root) {
  if (auto directory = Directory::open(root)) roots_.emplace_back(root, std::move(*directory));
}

std::vector<Path> Guard::add_repository(const Path& git_directory) {
  std::vector<Path> added;
  adopt(git_directory, &added);
  return added;
}

void Guard::leave_hooks_alone(const Path& git_directory) {
  for (auto& [identity, repository] : repositories_) {
    if (repository.directory().location() == git_directory) repository.leave_hooks_alone();
  }
}

void Guard::keep_as_it_is(const Path& place) {
  for (std::size_t index = 0; index < roots_.size(); ++index) {
    if (!contains(roots_[index].first, place)) continue;
    const auto parent = Directory::open(place.parent_path());
    kept_.push_back({index, place.lexically_relative(roots_[index].first),
                     parent ? parent->read(place.filename()) : Entry()});
    return;
  }
}

void Guard::expect_unreplaced(const Path& place) {
  mount_points_[place] = inode_at(place);
}

void Guard::start(bool knows_every_repository) {
  started_ = change_time_now();
  trusted_until_ = knows_every_repository && knows_every_repository_ ? ChangeTime::min() : started_;
}

void Guard::adopt(const Path& git_directory, std::vector<Path>* added) {
  auto directory = Directory::open(git_directory);
  if (!directory) return;
  const auto identity = directory->identity();
  const auto place = directory->location();
  if (repositories_.contains(identity) || !mounts_.is_writable(place)) return;
  Repository repository(std::move(*directory), trusted_until_);
  if (repositories_.size() >= most_guarded_repositories) {
    knows_every_repository_ = false;
    if (added == nullptr) repair_repository(repository);
    return;
  }
  const auto dependents = repository.dependents();
  repositories_.emplace(identity, std::move(repository));
  if (added != nullptr) added->push_back(place);
  for (const auto& dependent : dependents) adopt(dependent, added);
}

// Adopts the git directory at the end. Where that can't be checked, as in the private home or by
// way of /proc/self, the way there must be one that the user made.
void Guard::follow(const Resolved& way) {
  const auto depends_on_reader = [](const Link& link) { return contains("/proc", link.place); };
  if (way.exists && mounts_.is_writable(way.path) &&
      std::ranges::none_of(way.links, depends_on_reader)) {
    adopt(way.path);
    return;
  }
  // Git writes a `.git` file before the directory that it names.
  if (!way.exists && !is_over_) return;
  for (const auto& link : way.links) {
    const auto parent = Directory::open(link.place.parent_path());
    if (!parent || !mounts_.is_writable(parent->location() / link.place.filename())) continue;
    if (parent->read(link.place.filename()).changed >= started_) {
      restore(*parent, link.place.filename(), {}, notes_);
    }
  }
}

void Guard::observe(const Directory& directory) const {
  if (!changes_) return;
  ::inotify_add_watch(changes_.get(), directory.handle().c_str(),
                      IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_ATTRIB | IN_ONLYDIR);
}

void Guard::repair_kept(const Kept& kept) {
  const Directory* directory = &roots_[kept.root].second;
  std::optional<Directory> below;
  for (const auto& part : kept.relative.parent_path()) {
    auto next = directory->child(part);
    if (!next) {
      // A link in a parent's place would lead to files that nobody checks.
      if (directory->type_of(part) == EntryType::link) restore(*directory, part, {}, notes_);
      return;
    }
    below = std::move(next);
    directory = &*below;
    directory->unlock_for(X_OK);
    observe(*directory);
  }
  const auto name = kept.relative.filename().native();
  restore(*directory, name, kept.before, notes_);
}

void Guard::repair_repository(const Repository& repository) {
  repository.repair(
      mounts_, [this](const Directory& other) { return repositories_.contains(other.identity()); },
      is_over_, notes_);
}

void Guard::repair() {
  for (const auto& [root, directory] : roots_) {
    directory.unlock_for(R_OK | X_OK);
    observe(directory);
    follow(follow_dot_git(root));
  }
  for (const auto& kept : kept_) repair_kept(kept);

  std::vector<Path> dependents;
  for (const auto& [identity, repository] : repositories_) {
    for (auto& dependent : repository.dependents()) dependents.push_back(std::move(dependent));
  }
  for (const auto& dependent : dependents) follow(resolve(dependent));
  for (const auto& [identity, repository] : repositories_) {
    observe(repository.directory());
    if (const auto hooks = repository.directory().child("hooks")) observe(*hooks);
    repair_repository(repository);
  }
}

Task<> Guard::watch() {
  co_await sleep_for(watch_delay);
  // Where inotify has run out, the regular check remains.
  changes_.reset(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  std::optional<Watch> readiness;
  if (changes_) readiness.emplace(changes_.get());
  const Clock::duration regular_check = std::chrono::milliseconds(changes_ ? 1000 : 100);
  while (true) {
    const auto began = Clock::now();
    repair();
    // However busy the workspace is, this takes no more than a tenth of the loop's time.
    const auto pause =
        std::max<Clock::duration>(9 * (Clock::now() - began), std::chrono::milliseconds(5));
    co_await sleep_for(pause);
    co_await within(regular_check, next_change(changes_.get(), readiness));
  }
}

// `git status` enters each submodule that the index names, however far down it is.
void Guard::sweep_checkout(const Path& checkout, int depth) {
  follow(follow_dot_git(checkout));
  const auto git_directory = git_directory_of(checkout);
  if (!git_directory || !mounts_.is_writable(*git_directory)) return;
  struct stat index{};
  if (depth == 0 || ::stat((*git_directory / "index").c_str(), &index) != 0 ||
      std::chrono::seconds(index.st_ctim.tv_sec + 1) < started_) {
    return;
  }
  for (const auto& entry : read_git_index(*git_directory)) {
    if (!entry.is_submodule) continue;
    const auto submodule = resolve(checkout / entry.path).path;
    if (submodule != checkout && contains(checkout, submodule))
      sweep_checkout(submodule, depth - 1);
  }
}

void Guard::sweep() {
  constexpr std::size_t least_entries = 3000;
  constexpr int deepest_submodule = 8;
  // Nobody notices a twentieth more, and a longer run can have done more.
  const auto time =
      std::min<ChangeTime>((change_time_now() - started_) / 20, std::chrono::seconds(2));
  std::vector<Path> roots;
  for (const auto& root : roots_) {
    if (is_file(root.first / "HEAD") && root.first.filename() == ".git") continue;
    roots.push_back(root.first);
  }
  const auto found = scan(roots, mounts_, {least_entries, time});
  for (const auto& bare : found.bare_repositories) adopt(bare);
  for (const auto& checkout : found.checkouts) sweep_checkout(checkout, deepest_submodule);
}

std::vector<std::string> Guard::finish() {
  is_over_ = true;
  repair();
  const auto known = repositories_.size();
  sweep();
  if (repositories_.size() != known) repair();
  for (const auto& [place, inode] : mount_points_) {
    if (inode_at(place) == inode) continue;
    notes_.add(place,
               "was replaced from outside, and the sandbox could read and change the new one");
  }
  return notes_.lines();
}

std::vector<int> Guard::descriptors() const {
  std::vector<int> held;
  held.reserve(roots_.size() + repositories_.size());
  for (const auto& root : roots_) held.push_back(root.second.descriptor());
  for (const auto& known : repositories_) held.push_back(known.second.directory().descriptor());
  return held;
}

}  // namespace postern::view

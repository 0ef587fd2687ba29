#include "sandbox-glue/workspace/repositories.hpp"

#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "sandbox-glue/view/project.hpp"
#include "sandbox-glue/workspace/git_config.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/git_review.hpp"
#include "sandbox-glue/workspace/holding.hpp"

namespace postern::view {
namespace {

// A checkout on the host writes wherever `core.worktree` points.
bool is_ordinary_workspace_directory(const Path& place, const Mounts& mounts) {
  if (!mounts.is_writable(place)) return false;
  for (Path above = place; mounts.is_writable(above.parent_path()); above = above.parent_path()) {
    if (above.filename().native().starts_with('.')) return false;
  }
  return !is_file(place / "HEAD");
}

// The settings of `text` that `other` lacks.
std::string settings_beyond(std::string_view text, std::string_view other) {
  std::set<std::string> known;
  for (const auto& setting : parse_git_config(other).value_or(std::vector<GitSetting>())) {
    known.insert(setting.to_text());
  }
  std::string beyond;
  for (const auto& setting : parse_git_config(text).value_or(std::vector<GitSetting>())) {
    if (known.insert(setting.to_text()).second) beyond += setting.to_text();
  }
  return beyond;
}

// A clone of a path needs its remote for as long as the sandbox runs, and only a fetch or a push
// would use it.
bool can_wait_for_the_end(const GitReview& review) {
  return !review.refused.empty() && std::ranges::all_of(review.refused, [](const auto& name) {
    return (name.starts_with("remote.") || name.starts_with("submodule.")) &&
           name.ends_with(".url");
  });
}

// Without its hooks, a push would silently leave out the large files. Each is empty at first, and
// its message differs by version.
bool only_runs_lfs(const std::string& name, const Entry& hook) {
  if (hook.type != EntryType::file) return false;
  const std::string_view text = hook.content;
  const auto end = fmt::format("\"; exit 2; }}\ngit lfs {} \"$@\"\n", name);
  constexpr std::array ways_to_print{R"(echo >&2 ")", R"(printf >&2 "\n%s\n\n" ")"};
  return text.empty() || std::ranges::any_of(ways_to_print, [&](const char* print) {
           const auto start =
               fmt::format("#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || {{ {}", print);
           if (!text.starts_with(start) || !text.substr(start.size()).ends_with(end)) return false;
           const auto message = text.substr(start.size(), text.size() - start.size() - end.size());
           return message.find_first_of("\"$`") == std::string_view::npos &&
                  !message.ends_with('\\');
         });
}

}  // namespace

void OpenRepositories::remember(const Path& git_directory) {
  const auto directory = Directory::open(git_directory);
  const auto birth = directory ? directory->birth_of(".") : std::nullopt;
  if (!birth) return;
  if (is_served_(git_directory)) {
    served_.insert(*birth);
    return;
  }
  Files& files = known_[*birth];
  for (const char* name : {"config", "config.worktree", "commondir", "hooks"}) {
    files[name] = directory->read(name);
  }
  const auto hooks = directory->child("hooks");
  if (!hooks) return;
  for (const auto& hook : list(hooks->handle())) {
    if (!hook.name.contains('.')) files["hooks/" + hook.name] = hooks->read(hook.name);
  }
}

void OpenRepositories::start(IsServed is_served) {
  is_served_ = std::move(is_served);
  started_ = change_time_now();
}

void OpenRepositories::check(const Path& git_directory, bool is_over) {
  const auto directory = Directory::open(git_directory);
  if (!directory) return;
  const Path place = directory->location();
  const auto birth = directory->birth_of(".").value_or(Birth());
  if (!mounts_.is_writable(place) || is_served_(place) || served_.contains(birth)) return;
  directory->unlock_for(R_OK | X_OK);
  const auto known = known_.find(birth);
  Files before = known == known_.end() ? Files() : known->second;
  // So that it draws no other directory into its project.
  if (is_over && known == known_.end()) {
    ::setxattr(directory->handle().c_str(), made_in_a_run, "1", 1, 0);
  }
  for (const char* name : {"config", "config.worktree"}) {
    check_config(*directory, name, before[name], is_over);
  }
  // `commondir` makes git take the config and the hooks from elsewhere. `git worktree add` creates
  // it empty, and then fills it. Whatever it then names is shaped like a repository, and checked.
  const Entry pointer = directory->read("commondir");
  const bool is_worktrees = pointer.type == EntryType::file &&
                            (pointer.content == "../..\n" || pointer.content.empty()) &&
                            mounts_.is_writable(place.parent_path().parent_path());
  if (!is_worktrees) take_out(*directory, place / "commondir", before, place);
  if (pointer.content == "../..\n" && is_worktrees) check(place / "../..", is_over);
  take_out(*directory, place / "hooks", before, place, is_over);
}

void OpenRepositories::check_checkout(const Path& checkout, bool is_over) {
  const auto way = follow_dot_git(checkout);
  const auto depends_on_reader = [](const Link& link) { return contains("/proc", link.place); };
  // A private git directory has what the host's gets only later.
  if ((way.exists || is_served_(way.path)) && mounts_.is_writable(way.path) &&
      std::ranges::none_of(way.links, depends_on_reader)) {
    return check(way.path, is_over);
  }
  // Git writes a `.git` file before the directory that it names.
  if (!way.exists && !is_over) return;
  // What can't be checked, as in the private home, must be reached by a way that the user made.
  for (const auto& link : way.links) {
    const auto parent = Directory::open(link.place.parent_path());
    if (parent && mounts_.is_writable(parent->location() / link.place.filename()) &&
        parent->change_time_of(link.place.filename()) >= started_) {
      take_out(*parent, link.place, {}, link.place.parent_path());
    }
  }
}

void OpenRepositories::check_config(const Directory& directory, const std::string& name,
                                    const Entry& before, bool is_over) {
  const Path place = directory.location() / name;
  Entry now = directory.read(name);
  if (now.type == EntryType::missing || now.same_as(before)) return;
  if (now.type != EntryType::file || before.type == EntryType::link) {
    return take_out(directory, place, {{name, before}}, place.parent_path());
  }
  const auto may_be_worktree = [&](const std::string& worktree) {
    const auto resolved = resolve(place.parent_path() / worktree);
    return resolved.links.empty() && is_ordinary_workspace_directory(resolved.path, mounts_);
  };
  // Git may write the file again between our reading and our replacing it.
  constexpr int most_versions = 8;
  Entry in_place = now;
  for (int version = 0; version < most_versions; ++version) {
    auto review = review_git_config(before.content, now.content, is_over, may_be_worktree);
    for (const auto& setting : review.redirected) {
      notes_.add(place, printable(setting, 80) + " has changed or gone; check it before you push");
    }
    const bool waits = !is_over && can_wait_for_the_end(review);
    const Entry harmless{EntryType::file, waits ? now.content : review.config, now.mode};
    if (!harmless.same_as(now)) {
      notes_.add_taken(place);
      std::ignore = held_.keep_original(directory, place);
      if (auto held = hold_settings(place, now, harmless); !held) {
        return notes_.add(place, fmt::format("{}; check it now", held.error().message));
      }
    }
    if (harmless.same_as(in_place)) return;
    // The file is replaced in one step, so that git never finds it missing.
    auto displaced = directory.exchange(name, harmless);
    if (!displaced) return take_out(directory, place, {{name, before}}, place.parent_path());
    if (displaced->type != EntryType::file || displaced->same_as(in_place)) return;
    now = std::move(*displaced);
    in_place = harmless;
  }
}

// The settings that were taken out earlier are no longer in what is written, so they add up.
Result<> OpenRepositories::hold_settings(const Path& place, const Entry& written,
                                         const Entry& harmless) {
  constexpr std::size_t most_held_bytes = std::size_t{256} << 10U;
  Entry base = harmless;
  base.content = covering_.cover_unseen(place, base.content).value_or(base.content);
  if (!parse_git_config(written.content)) return held_.hold(place, base, written);
  const auto earlier = settings_beyond(small_file(held_.path_of(HeldStore::Tree::inside, place)),
                                       small_file(held_.path_of(HeldStore::Tree::base, place)));
  Entry inside = base;
  inside.content +=
      "\n" + settings_beyond((earlier.size() < most_held_bytes ? earlier : "") + written.content,
                             harmless.content);
  return held_.hold(place, base, inside);
}

// No hook has a dot in its name, so samples never run.
void OpenRepositories::take_out(const Directory& parent, const Path& place, const Files& before,
                                const Path& base, bool is_over) {
  const auto what_was_there = [&](const Directory& directory,
                                  const Path& file) -> std::optional<Entry> {
    const auto known = before.find(file.lexically_relative(base));
    Entry earlier = known == before.end() ? Entry() : known->second;
    const std::string name = file.filename();
    if (file != place && name.contains('.')) return std::nullopt;
    const Entry now = directory.read(name);
    if (now.same_as(earlier) || (!is_over && only_runs_lfs(name, now))) return std::nullopt;
    return earlier;
  };
  const auto moved = hold_back(held_, covering_, parent, place, what_was_there);
  if (!moved) notes_.add(place, fmt::format("{}; check it now", moved.error().message));
  if (moved && *moved) notes_.add_taken(place);
}

}  // namespace postern::view

#include "sandbox-glue/workspace/repository.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"
#include "sandbox-glue/workspace/git_review.hpp"

namespace postern::view {
namespace {

// No hook has a dot in its name, so samples and what was set aside never run.
bool may_be_hook(const std::string& name) {
  return !name.contains('.');
}

// A submodule's name may have slashes, so its directory lies at any depth.
void find_git_directories(const Path& directory, int depth, std::vector<Path>& found) {
  for (const auto& [name, type] : list(directory)) {
    if (type != EntryType::directory && type != EntryType::link) continue;
    const auto path = directory / name;
    if (present(path / "HEAD") || present(path / "config")) {
      found.push_back(path);
    } else if (depth > 0 && type == EntryType::directory) {
      find_git_directories(path, depth - 1, found);
    }
  }
}

// A checkout on the host writes wherever `core.worktree` points.
bool is_ordinary_workspace_directory(const Path& place, const Mounts& mounts) {
  if (!mounts.is_writable(place)) return false;
  for (Path above = place; mounts.is_writable(above.parent_path()); above = above.parent_path()) {
    if (above.filename().native().starts_with('.')) return false;
  }
  return !is_file(place / "HEAD");
}

}  // namespace

void restore(const Directory& directory, const std::string& name, const Entry& before,
             Notes& notes) {
  const auto now = directory.read(name);
  if (now.type == EntryType::missing || now.same_as(before)) return;
  const auto place = directory.location() / name;
  if (!directory.set_aside(name)) {
    if (directory.type_of(name) == EntryType::missing) return;
    notes.add(place, "could run code on the host and could not be moved; check it now");
    return;
  }
  const bool put_back = before.type != EntryType::missing && directory.put(name, before);
  notes.add(place, fmt::format("could run code on the host, so the new one was renamed to *{}{}",
                               set_aside_suffix, put_back ? " and the old one put back" : ""));
}

Repository::Repository(Directory directory, ChangeTime trusted_until)
    : directory_(std::move(directory)) {
  const auto trusted = [trusted_until](Entry entry) {
    return entry.changed < trusted_until ? std::move(entry) : Entry();
  };
  for (const char* name : {"config", "config.worktree", "commondir", "hooks"}) {
    entries_[name] = trusted(directory_.read(name));
  }
  if (const auto hooks = directory_.child("hooks")) {
    for (const auto& hook : list(hooks->handle())) {
      if (may_be_hook(hook.name)) hooks_[hook.name] = trusted(hooks->read(hook.name));
    }
  }
}

std::vector<Path> Repository::dependents() const {
  constexpr int deepest_submodule_name = 8;
  std::vector<Path> found;
  const auto place = directory_.location();
  find_git_directories(place / "worktrees", 0, found);
  find_git_directories(place / "modules", deepest_submodule_name, found);
  return found;
}

void Repository::repair(const Mounts& mounts, const IsGuarded& is_guarded, bool settled,
                        Notes& notes) const {
  if (!mounts.is_writable(directory_.location())) return;
  directory_.unlock_for(R_OK | X_OK);
  repair_config("config", mounts, settled, notes);
  repair_config("config.worktree", mounts, settled, notes);

  // `commondir` makes git take the config and the hooks from elsewhere. `git worktree add` creates
  // it empty, and then fills it.
  const auto pointer = directory_.read("commondir");
  const auto owner = directory_.child("../..");
  const bool is_worktree = pointer.type == EntryType::file && owner && is_guarded(*owner) &&
                           (pointer.content == "../..\n" || pointer.content.empty());
  if (!is_worktree) restore(directory_, "commondir", entries_.at("commondir"), notes);

  // Hooks that are mounted read-only can only have been changed by the user.
  if (guards_hooks_ && mounts.is_writable(directory_.location() / "hooks")) repair_hooks(notes);
}

void Repository::repair_config(const std::string& name, const Mounts& mounts, bool settled,
                               Notes& notes) const {
  const auto& before = entries_.at(name);
  auto now = directory_.read(name);
  if (now.type == EntryType::missing || now.same_as(before)) return;
  if (now.type != EntryType::file || before.type == EntryType::link) {
    restore(directory_, name, before, notes);
    return;
  }
  // Git may write the file again between our reading and our replacing it.
  constexpr int most_versions = 8;
  Entry in_place = now;
  for (int version = 0; version < most_versions; ++version) {
    Entry repaired = harmless_version(name, now, mounts, settled, notes);
    if (repaired.same_as(in_place)) return;
    // The file is replaced in one step, so that git never finds it missing.
    auto displaced = directory_.exchange(name, repaired);
    if (!displaced) return restore(directory_, name, before, notes);
    if (displaced->type != EntryType::file || displaced->same_as(in_place)) return;
    now = std::move(*displaced);
    in_place = std::move(repaired);
  }
}

Entry Repository::harmless_version(const std::string& name, const Entry& written,
                                   const Mounts& mounts, bool settled, Notes& notes) const {
  const auto& before = entries_.at(name);
  const auto place = directory_.location();
  const std::string_view earlier =
      before.type == EntryType::file ? std::string_view(before.content) : std::string_view();
  auto review =
      review_git_config(earlier, written.content, settled, [&](const std::string& worktree) {
        const auto resolved = resolve(place / worktree);
        return resolved.links.empty() && is_ordinary_workspace_directory(resolved.path, mounts);
      });
  for (const auto& setting : review.redirected) {
    notes.add(place / name, fmt::format("{} has changed or gone; check it before you push",
                                        printable(setting, 80)));
  }
  if (review.config == written.content) return written;

  // What was undone before may be the user's own edit, so the copies add up.
  constexpr std::size_t most_kept_bytes = std::size_t{256} << 10U;
  const auto copy_name = fmt::format("{}{}", name, set_aside_suffix);
  Entry copy = written;
  if (const auto kept = directory_.read(copy_name); kept.type == EntryType::file) {
    const auto excess = kept.content.size() - std::min(kept.content.size(), most_kept_bytes);
    copy.content = kept.content.substr(excess) + "\n# A later version:\n" + written.content;
  }
  const bool saved = directory_.put(copy_name, copy);
  const auto what = review.refused.empty() ? std::string("a change that can't be parsed")
                                           : printable(join(review.refused, ", "), 200);
  notes.add(place / name,
            fmt::format("undid {}, which could run code on the host{}", what,
                        saved ? fmt::format(" (see {}{})", name, set_aside_suffix) : ""));
  return {.type = EntryType::file, .content = std::move(review.config), .mode = written.mode};
}

void Repository::repair_hooks(Notes& notes) const {
  const auto hooks = directory_.child("hooks");
  if (!hooks) {
    restore(directory_, "hooks", entries_.at("hooks"), notes);
    return;
  }
  hooks->unlock_for(R_OK | X_OK);
  for (const auto& hook : list(hooks->handle())) {
    if (!may_be_hook(hook.name)) continue;
    const auto known = hooks_.find(hook.name);
    restore(*hooks, hook.name, known == hooks_.end() ? Entry() : known->second, notes);
  }
}

}  // namespace postern::view

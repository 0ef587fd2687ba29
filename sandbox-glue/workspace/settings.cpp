#include "sandbox-glue/workspace/settings.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/holding.hpp"
#include "sandbox-glue/workspace/places.hpp"
#include "sandbox-glue/workspace/scan.hpp"

namespace postern::view {
namespace {

using Tree = HeldStore::Tree;

// For a file that was opened before the mount to be written.
constexpr std::chrono::milliseconds time_to_finish_writing{200};

bool is_open_for_writing(const Directory& parent, const std::string& name) {
  const UniqueFd file(
      ::openat(parent.descriptor(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  // Whoever opens it meanwhile sends this signal, which is ignored.
  return ::fcntl(file.get(), F_SETSIG, SIGURG) == 0 &&
         ::fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

Entry entry_at(const Path& place) {
  const auto parent = Directory::open(place.parent_path());
  return parent ? parent->read(place.filename()) : Entry();
}

void for_each_file(const Directory& parent, const Path& place,
                   const std::function<void(const Path&, Entry)>& visit) {
  if (parent.type_of(place.filename()) != EntryType::directory) {
    return visit(place, parent.read(place.filename()));
  }
  const auto directory = child_to_search(parent, place);
  if (!directory) return;
  for (const auto& name : names_in({&directory})) for_each_file(*directory, place / name, visit);
}

}  // namespace

bool Settings::is_open_to_sandbox(const Path& place) const {
  return mounts_.is_writable(place) && mounts_.is_writable(place.parent_path()) &&
         !shadows_.is_native(place) && !shadows_.covers(place);
}

Result<> Settings::guard(const Path& path) {
  const auto resolved = resolve(path);
  const Path& place = resolved.path;
  if (shadows_.is_native(place) || !guarded_.insert(path).second) return {};
  for (const auto& link : resolved.links) remembered_[link.place] = entry_at(link.place);
  if (!is_open_to_sandbox(place)) return {};
  if (!resolved.exists) return show_earlier_change(place);
  if (!is_file(place) && !is_folder(place)) return {};
  if (mount_points_.has(place)) return take_over(place);
  auto added = shadows_.add(place, Shadow::Kind::setting, Author::user, path);
  if (!added) return pass(added);

  // A hook is often a link to a script in the checkout.
  std::vector<Path> links;
  if (const auto parent = Directory::open(place.parent_path())) {
    for_each_file(*parent, place, [&links](const Path& file, const Entry& entry) {
      if (entry.type == EntryType::link) links.push_back(file);
    });
  }
  for (const auto& link : links) {
    // One that leads back up would take in the whole project.
    if (contains(resolve(link).path, link)) continue;
    if (auto guarded = guard(link); !guarded) return guarded;
  }
  return {};
}

void Settings::reserve(const Path& path) {
  const auto resolved = resolve(path);
  if (resolved.exists || !is_open_to_sandbox(resolved.path)) return;
  Path place;
  for (const auto& part : resolved.path) {
    place /= part;
    if (!is_missing(place)) continue;
    const auto parent = Directory::open(place.parent_path());
    const bool is_file = place == resolved.path && path.has_filename();
    // What can't be made here, the sandbox can't make either.
    if (!parent ||
        !mount_points_.make(*parent, place, is_file ? EntryType::file : EntryType::directory)) {
      return;
    }
  }
}

Result<> Settings::show_earlier_change(const Path& place) {
  const auto copy = Directory::open(held_.path_of(Tree::inside, place).parent_path());
  const auto type = copy ? copy->type_of(place.filename()) : EntryType::missing;
  const auto parent = Directory::open(place.parent_path());
  if ((type != EntryType::file && type != EntryType::directory) || !parent) return {};
  // Otherwise it is left from a setting that the user has removed.
  bool is_new = false;
  for_each_file(*copy, place, [&](const Path& file, const Entry& entry) {
    is_new =
        is_new || is_missing(held_.path_of(Tree::base, file)) || entry.type == EntryType::other;
  });
  if (!is_new || !mount_points_.make(*parent, place, type)) return {};
  if (auto base = held_.parent_of(Tree::base, place); base && type == EntryType::file) {
    base->put(place.filename(), {.type = type, .mode = 0644});
  }
  if (auto added = shadows_.add(place, Shadow::Kind::setting); !added) return pass(added);
  return {};
}

void Settings::remember(const Path& place) {
  const auto parent = Directory::open(place.parent_path());
  if (!parent) return;
  for_each_file(*parent, place,
                [this](const Path& file, Entry entry) { remembered_[file] = std::move(entry); });
}

std::vector<Path> Settings::held_in(const std::vector<Path>& roots) const {
  std::vector<Path> places;
  for (const auto& root : roots) {
    const Path copies = held_.path_of(Tree::inside, root);
    for (const auto& copy : scan({copies}, {}, {}).settings) {
      places.push_back(root / copy.lexically_relative(copies));
    }
  }
  return places;
}

void Settings::lend(const Path& place) const {
  const auto parent = Directory::open(place.parent_path());
  const auto copies = Directory::open(held_.path_of(Tree::inside, place).parent_path());
  if (!parent || !copies || parent->location() != place.parent_path()) return;
  if (is_missing(place) && is_open_to_sandbox(place)) {
    std::ignore = copy_tree(*copies, *parent, place.filename());
  }
}

std::set<Path> Settings::directories_to_watch() const {
  std::set<Path> directories;
  for (const auto& path : guarded_) {
    Path directory = resolve(path).path.parent_path();
    while (!is_folder(directory)) directory = directory.parent_path();
    if (mounts_.is_writable(directory)) directories.insert(directory);
  }
  return directories;
}

Resolved Settings::restore_links(const Path& path) {
  constexpr int most_rounds = 8;
  const auto is_changed = [this](const Path& place) {
    const auto known = remembered_.find(place);
    return is_open_to_sandbox(place) &&
           (known == remembered_.end() || !entry_at(place).same_as(known->second));
  };
  auto resolved = resolve(path);
  for (int round = 0; round < most_rounds; ++round, resolved = resolve(path)) {
    const auto link = std::ranges::find_if(resolved.links, is_changed, &Link::place);
    if (link != resolved.links.end()) {
      take_out(link->place, {});
    } else if (resolved.exists && remembered_.contains(resolved.path) &&
               is_changed(resolved.path)) {
      take_out(resolved.path, {});
    } else {
      break;
    }
  }
  return resolved;
}

Result<> Settings::check() {
  std::vector<Path> appeared;
  for (const auto& path : guarded_) {
    const auto resolved = restore_links(path);
    if (resolved.exists && is_open_to_sandbox(resolved.path)) appeared.push_back(resolved.path);
  }
  for (const auto& place : appeared) {
    if (auto taken = take_over(place); !taken) return taken;
  }
  if (auto mounted = shadows_.mount(); !mounted) return mounted;
  for (Shadow& shadow : shadows_.all()) {
    if (shadow.kind == Shadow::Kind::new_setting) empty_beneath(shadow, false);
  }
  return {};
}

// The sandbox gets its copy before the host loses its own, so that it never finds the file gone.
Result<> Settings::take_over(const Path& place) {
  const std::string name = place.filename();
  const auto parent = Directory::open(place.parent_path());
  const auto type = parent ? parent->type_of(name) : EntryType::missing;
  if ((type != EntryType::file && type != EntryType::directory) || shadows_.covers(place))
    return {};
  const bool is_mount_point = mount_points_.has(place);
  // It runs nothing yet, and Codex makes one for each command and fails if it can't remove it.
  if (!is_mount_point && type == EntryType::directory && list(place, 1).empty()) return {};
  auto base = held_.parent_of(Tree::base, place);
  if (!base) return pass(base);
  auto inside = held_.parent_of(Tree::inside, place);
  if (!inside) return pass(inside);
  if (!is_mount_point) {
    if (auto kept = keep_earlier_change(held_, *parent, place); !kept) return kept;
    if (auto listed = mount_points_.adopt(place); !listed) return listed;
    // What the user had here before may stay, as when a checkout outside brings it back.
    if (!same_tree(*parent, *base, name)) remove_tree(*base, name);
  }
  for (const auto* copy : {&*base, &*inside}) {
    if (copy->type_of(name) == type) continue;
    if (copy->type_of(name) != EntryType::missing) copy->set_aside(name);
    copy->put(name, {.type = type, .mode = 0644});
  }
  auto shadow = shadows_.add(place, Shadow::Kind::new_setting, Author::unknown);
  if (!shadow) return pass(shadow);
  taken_over_.try_emplace(place, Clock::now());
  if (is_mount_point && type == EntryType::file) return {};
  auto copied = copy_covered(covering_, *parent, *inside, place);
  if (type == EntryType::file) first_copies_[place] = inside->read(name).content;
  return copied;
}

void Settings::empty_beneath(Shadow& shadow, bool is_over) {
  const bool is_early = Clock::now() < taken_over_[shadow.place] + time_to_finish_writing;
  const auto what_was_there = [&](const Directory& parent,
                                  const Path& place) -> std::optional<Entry> {
    const std::string name = place.filename();
    const Entry now = parent.read(name);
    // As `changes apply` leaves it.
    Entry base = entry_at(held_.path_of(Tree::base, place));
    if (now.same_as(base)) return std::nullopt;
    if (!is_over && (is_early || now.content.empty()) && is_open_for_writing(parent, name)) {
      return std::nullopt;
    }
    notes_.add_taken(shadow.place);
    if (!held_.keep_original(parent, place)) return base;
    const Path copy = held_.path_of(Tree::inside, place);
    const Entry inside = entry_at(copy);
    if (place != shadow.place) {
      if (inside.type == EntryType::missing || inside.changed <= now.changed) return base;
      // The sandbox has its copy already, and may have gone on with it.
      if (base.type == EntryType::missing ? !remove_tree(parent, name) : !parent.put(name, base)) {
        return base;
      }
      return std::nullopt;
    }
    if (now.type != EntryType::file) return base;
    // Both of these are mounted, so they keep their inodes. A late writer goes on at its offset.
    const auto start = std::min(now.content.find_first_not_of('\0'), now.content.size());
    auto content = (start > 0 ? inside.content : "") + now.content.substr(start);
    content = covering_.cover_unseen(place, content).value_or(content);
    // A program that appends has written some lines before the mount, and the next ones after it.
    const auto first = first_copies_.extract(place);
    const bool is_continued = first && start == 0 && content.starts_with(first.mapped()) &&
                              inside.content.starts_with(first.mapped()) &&
                              !inside.content.starts_with(content);
    if (is_continued) content += inside.content.substr(first.mapped().size());
    const bool is_wanted = is_continued || inside.changed <= now.changed;
    const auto copies = Directory::open(copy.parent_path());
    if (!copies || (is_wanted && !rewrite_in_place(*copies, name, content)) ||
        !rewrite_in_place(parent, name, base.content)) {
      return base;
    }
    return std::nullopt;
  };
  report(shadow.place, hold_back(held_, covering_, shadow.parent, shadow.place, what_was_there));
}

void Settings::sweep(const std::vector<Path>& found, const std::vector<Path>& roots) {
  for (Shadow& shadow : shadows_.all()) {
    if (shadow.kind == Shadow::Kind::new_setting) empty_beneath(shadow, true);
  }
  std::set<Path> places(found.begin(), found.end());
  for (const auto& path : guarded_) places.insert(restore_links(path).path);
  std::vector<Path> users;
  for (const auto& place : places) {
    const auto parent = Directory::open(place.parent_path());
    if (!parent || is_missing(place) || !mounts_.is_writable(place) ||
        !mounts_.is_writable(place.parent_path()) || shadows_.is_native(place)) {
      continue;
    }
    // By the directory itself, which may have been renamed.
    if (shadows_.find(*parent, place.filename()) != nullptr) {
      users.push_back(place);
    } else if (std::ranges::none_of(users, [&](const Path& above) {
                 return contains(above, place) &&
                        !contains(above.parent_path() / work_within_setting, place);
               })) {
      take_out(place, roots);
    }
  }
}

// A new worktree has the same settings as its root, and those are the user's.
void Settings::take_out(const Path& place, const std::vector<Path>& roots) {
  const auto top = Directory::open(place.parent_path());
  if (!top) return;
  const Path checkout = checkout_above(place);
  const auto what_was_there = [&](const Directory& parent,
                                  const Path& file) -> std::optional<Entry> {
    const Entry now = parent.read(file.filename());
    const auto known = remembered_.find(file);
    Entry before = known == remembered_.end() ? Entry() : known->second;
    const auto is_as_in = [&](const Path& root) {
      return std::ranges::any_of(std::array{place.parent_path(), checkout}, [&](const Path& base) {
        const Path twin = root / file.lexically_relative(base);
        return twin != file && shadows_.covers(twin) && now.type == EntryType::file &&
               now.same_as(entry_at(twin));
      });
    };
    // The base is the user's too: `changes apply` leaves it so.
    if (now.same_as(before) || now.same_as(entry_at(held_.path_of(Tree::base, file))) ||
        std::ranges::any_of(roots, is_as_in)) {
      return std::nullopt;
    }
    // A loop must not fill the store.
    if (taken_over_.try_emplace(file, Clock::now()).second) {
      std::ignore = keep_earlier_change(held_, parent, file);
    }
    return before;
  };
  const auto moved = hold_back(held_, covering_, *top, place, what_was_there);
  if (moved && *moved) ::unlinkat(top->descriptor(), place.filename().c_str(), AT_REMOVEDIR);
  if (const auto link = remembered_.find(place); link != remembered_.end() && is_missing(place)) {
    top->put(place.filename(), link->second);
  }
  report(place, moved);
}

void Settings::report(const Path& place, const Result<bool>& moved) {
  if (!moved) notes_.add(place, fmt::format("{}; check it now", moved.error().message));
  if (moved && *moved) notes_.add_taken(place);
}

}  // namespace postern::view

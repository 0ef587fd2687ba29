#include "sandbox-glue/workspace/shadows.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/review/stale_names.hpp"
#include "sandbox-glue/workspace/places.hpp"

namespace postern::view {
namespace {

// Each is a mount and a descriptor.
constexpr std::size_t most_shadows = 2000;

ChangeTime latest_change_in(const Directory& parent, const Path& place) {
  const std::string name = place.filename();
  auto latest = parent.change_time_of(name);
  const auto directory = child_to_search(parent, place);
  if (!directory) return latest;
  for (const auto& entry : list(directory->handle())) {
    latest = std::max(latest, latest_change_in(*directory, place / entry.name));
  }
  return latest;
}

}  // namespace

bool Shadow::is_uncovered() const {
  const auto type = parent.type_of(name());
  return (type == EntryType::file || type == EntryType::directory) &&
         parent.birth_of(name()) != mounted_on;
}

void Shadows::leave_out(std::set<Path> native, const std::set<Path>& masked, Path empty_file) {
  native_ = left_out_ = std::move(native);
  left_out_.insert(masked.begin(), masked.end());
  empty_file_ = std::move(empty_file);
}

Result<Shadow*> Shadows::add(const Path& place, Shadow::Kind kind, Author author,
                             const Path& named_as) {
  if (shadows_.size() == most_shadows) {
    return fail(
        "more than {} files hold secrets or settings, {} among them; --hide their directories",
        most_shadows, shown(place));
  }
  auto parent = Directory::open(place.parent_path());
  if (!parent) return fail_errno("cannot open {}", shown(place.parent_path()));
  Shadow shadow{place, named_as.empty() ? place : named_as, kind, author, std::move(*parent)};
  const Path work = place.parent_path() / work_within_setting;
  if (const auto directory = shadow.parent.child(shadow.name());
      directory && work.parent_path() == place && is_missing(work)) {
    // Where that fails, the directory is read-only anyway.
    std::ignore = mount_points_.make(*directory, work, EntryType::directory);
  }
  if (auto copied = refresh(shadow); !copied) return pass(copied);
  return &shadows_.emplace_back(std::move(shadow));
}

Result<> Shadows::refresh(Shadow& shadow) {
  const auto type = shadow.parent.type_of(shadow.name());
  if (type != EntryType::file && type != EntryType::directory) return {};
  shadow.last_seen = Clock::now();
  if (shadow.kind == Shadow::Kind::hidden || shadow.kind == Shadow::Kind::new_setting) return {};
  // Reading it before it is covered again would pass for the sandbox's doing.
  if (shadow.mounted_on && shadow.is_uncovered()) return {};
  const auto now = change_time_now();
  const auto changed = latest_change_in(shadow.parent, shadow.place);
  if (changed == shadow.refreshed_for) return {};
  Refresh job{held_, covering_, left_out_, shadow.author};
  if (auto done = job.run(shadow.parent, shadow.place, shadow.named_as); !done) return done;
  // Another change within the clock's tick would have the same time.
  shadow.refreshed_for = changed < now ? changed : ChangeTime();
  shadow.has_secrets = job.has_secrets;
  shadow.conflicts = std::move(job.conflicts);
  return {};
}

std::vector<Path> Shadows::native_parts_of(const Shadow& shadow) const {
  std::vector<Path> parts;
  const Path work = shadow.place.parent_path() / work_within_setting;
  if (work.parent_path() == shadow.place && is_folder(work) && resolve(work).links.empty()) {
    parts.push_back(work);
  }
  for (const auto& place : native_) {
    if (contains(shadow.place, place) && !contains(work, place)) parts.push_back(place);
  }
  return parts;
}

Result<> Shadows::mount_one(const Shadow& shadow) const {
  const Path target = shadow.parent.location() / shadow.name();
  if (shadow.kind == Shadow::Kind::hidden) {
    if (auto bound = bind_read_only(empty_file_); !bound) return bound;
    return bind_place(empty_file_, target);
  }
  // These go onto the copy first, so that they are never out of sight.
  for (const auto& part : native_parts_of(shadow)) {
    if (auto bound = bind_place(part, held_.path_of(HeldStore::Tree::inside, part)); !bound) {
      return bound;
    }
  }
  return bind_place(held_.path_of(HeldStore::Tree::inside, shadow.place), target);
}

Result<> Shadows::mount(const std::set<Path>& pinned) {
  const bool is_late = std::exchange(has_mounted_, true);
  std::vector<Shadow*> uncovered;
  for (Shadow& shadow : shadows_) {
    if (!shadow.is_uncovered()) continue;
    shadow.was_uncovered = shadow.mounted_on.has_value();
    // Noted first, so that a file that replaces it meanwhile counts as uncovered.
    shadow.mounted_on = shadow.parent.birth_of(shadow.name());
    uncovered.push_back(&shadow);
  }
  if (uncovered.empty() && pinned.empty()) return {};
  std::ranges::sort(uncovered, {}, &Shadow::place);
  auto mounted = stage_.run([&]() -> Result<std::vector<UniqueFd>> {
    for (const auto& directory : pinned) {
      if (auto bound = bind_place(directory, directory); !bound) return pass(bound);
    }
    for (const Shadow* shadow : uncovered) {
      // Only a review's overlay can lack what the host has. At the start, it has deleted that.
      if (const auto target = shadow->parent.location() / shadow->name(); is_absent(target)) {
        if (!is_late) continue;
        refresh_overlay_at(target);
      }
      auto bound = mount_one(*shadow);
      if (!bound && shadow->parent.birth_of(shadow->name()) == shadow->mounted_on) {
        return pass(bound);
      }
    }
    return {};
  });
  if (!mounted) return pass(mounted);
  return {};
}

void Shadows::follow_moves() {
  using Tree = HeldStore::Tree;
  for (Shadow& shadow : shadows_) {
    const std::string name = shadow.name();
    const Path now = shadow.parent.location() / name;
    if (now == shadow.place || shadow.kind == Shadow::Kind::hidden || is_missing(now)) continue;
    const auto base = held_.parent_of(Tree::base, now);
    const auto inside = held_.parent_of(Tree::inside, now);
    if (!base || !inside || !same_tree(*base, *inside, name)) continue;
    for (const auto& [tree, to] : {std::pair(Tree::base, &*base), {Tree::inside, &*inside}}) {
      const auto from = held_.parent_of(tree, shadow.place);
      remove_tree(*to, name);
      if (from) ::renameat(from->descriptor(), name.c_str(), to->descriptor(), name.c_str());
    }
    if (mount_points_.has(shadow.place)) std::ignore = mount_points_.adopt(now);
    shadow.place = now;
  }
}

Shadow* Shadows::find(const Directory& parent, const std::string& name) {
  const auto identity = parent.identity();
  const auto found = std::ranges::find_if(shadows_, [&](const Shadow& shadow) {
    return shadow.place.native().ends_with(name) && shadow.name() == name &&
           shadow.parent.identity() == identity;
  });
  return found == shadows_.end() ? nullptr : &*found;
}

bool Shadows::has_files() const {
  return std::ranges::any_of(shadows_, [](const Shadow& shadow) {
    return shadow.kind != Shadow::Kind::hidden &&
           shadow.parent.type_of(shadow.name()) == EntryType::file;
  });
}

bool Shadows::covers(const Path& place) const {
  return std::ranges::any_of(shadows_, [&](const Shadow& shadow) {
    return place.native().starts_with(shadow.place.native()) && contains(shadow.place, place) &&
           shadow.parent.location() == shadow.place.parent_path() &&
           std::ranges::none_of(native_parts_of(shadow),
                                [&](const Path& part) { return contains(part, place); });
  });
}

}  // namespace postern::view

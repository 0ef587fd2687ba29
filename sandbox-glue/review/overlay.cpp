#include "sandbox-glue/review/overlay.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "proxy/core/crypto.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/covering.hpp"
#include "sandbox-glue/changes/lock.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/review/dissociate.hpp"

namespace postern::view {
namespace {

std::string stamp_key(const Path& place) {
  return to_hex(sha256(place.native())).substr(0, 32);
}

std::vector<Path> outermost_roots(std::vector<Path> paths) {
  std::ranges::sort(paths);
  const auto within = std::ranges::unique(paths, contains);
  paths.erase(within.begin(), within.end());
  return paths;
}

// Options name each layer by a descriptor, so no character of a path means anything.
Result<> mount_overlays(const std::vector<std::array<Path, 3>>& overlays) {
  std::vector<UniqueFd> layers;
  for (const auto& path : overlays | std::views::join) {
    auto layer = open_place(path);
    if (!layer) return pass(layer);
    layers.push_back(std::move(*layer));
  }
  for (std::size_t at = 0; at < layers.size(); at += 3) {
    const auto options = fmt::format(
        "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{},userxattr",
        layers[at].get(), layers[at + 1].get(), layers[at + 2].get());
    if (auto mounted = mount_place("overlay", overlays[at / 3][0], options); !mounted) {
      return fail(
          "--review: {}; it needs Linux 5.11, no mount below that directory, and a state directory "
          "on a local file system that is no overlay itself",
          mounted.error().message);
    }
  }
  return {};
}

}  // namespace

Overlay::Overlay(const HeldStore& store)
    : directory_(store.directory() / "review"), upper_(directory_ / "upper") {}

Result<> Overlay::claim() {
  if (lock_) return {};
  auto lock = take_lock(directory_.parent_path() / "review.lock", IfLocked::give_up);
  if (!lock) return pass(lock);
  if (!*lock) {
    return fail(
        "this project's review is in use by a `run --review` or a `changes`; let that end first");
  }
  lock_ = std::move(*lock);
  auto settled = settle();
  if (!settled) return pass(settled);
  return {};
}

Result<> Overlay::mount(const Stage& stage, const std::vector<Path>& places) {
  if (auto claimed = claim(); !claimed) return claimed;
  std::vector<std::array<Path, 3>> overlays;
  for (const auto& root : outermost_roots(places)) {
    if (!is_folder(root)) {
      return fail("--review can't hold back writes to the single file {}; name its directory",
                  shown(root));
    }
    if (contains(root, directory_)) {
      return fail("--review needs a state directory outside {}; use --state-dir", shown(root));
    }
    const auto work = directory_ / "work" / std::to_string(overlays.size());
    if (auto made = make_private_directory(work); !made) return made;
    if (auto made = upper_.make_root(root); !made) return made;
    overlays.push_back({root, upper_.path_of(root), work});
    record_.roots.push_back(root);
  }
  record_.roots = outermost_roots(record_.roots);
  record_.since = change_time_now();
  if (auto written = write_record(directory_ / "record.json", record_); !written) return written;
  auto mounted = stage.run([&overlays]() -> Result<std::vector<UniqueFd>> {
    if (auto done = mount_overlays(overlays); !done) return pass(done);
    return {};
  });
  if (mounted) return {};
  std::ignore = settle();
  return pass(mounted);
}

Result<std::vector<Change>> Overlay::list() {
  std::vector<Change> changes;
  record_ = {};
  if (is_missing(directory_ / "record.json")) return changes;
  auto record = read_record<ReviewRecord>(directory_ / "record.json");
  if (!record) return pass(record);
  record_ = std::move(*record);
  for (const auto& root : record_.roots) {
    std::ranges::move(upper_.changes(root), std::back_inserter(changes));
  }
  return changes;
}

// Only after a crash, or while the run is live, does this have to read the layer.
bool Overlay::is_pending() const {
  const auto record = read_record<ReviewRecord>(directory_ / "record.json");
  return record &&
         (!record->stamps.empty() || std::ranges::any_of(record->roots, [this](const Path& root) {
           return !upper_.changes(root).empty();
         }));
}

std::vector<Path> Overlay::new_git_directories() const {
  std::vector<Path> found;
  for (const auto& root : record_.roots) {
    std::ranges::move(git_directories_among(scan({upper_.path_of(root)}, {})),
                      std::back_inserter(found));
  }
  return found;
}

const Path& Overlay::root_of(const Path& place) const {
  return *std::ranges::find_if(record_.roots,
                               [&place](const Path& root) { return contains(root, place); });
}

// A directory that was moved here, or given a new mode, has changed without being written.
bool Overlay::was_touched(const Path& place) const {
  if (look_at(place).type == EntryType::missing) return false;
  for (Path at = place; at != root_of(place); at = at.parent_path()) {
    const auto host = look_at(at);
    if (host.changed >= record_.since &&
        (host.type != EntryType::directory || host.changed != host.modified)) {
      return true;
    }
  }
  return false;
}

Result<std::vector<Change>> Overlay::settle() {
  auto changes = list();
  if (!changes) return changes;
  if (changes->empty()) {
    record_ = {};
    ::unlink((directory_ / "record.json").c_str());
    if (const auto store = Directory::open(directory_.parent_path())) remove_tree(*store, "review");
    return changes;
  }
  std::map<std::string, std::string> stamps;
  for (const auto& change : *changes) {
    auto key = stamp_key(change.place);
    if (const auto known = record_.stamps.find(key); known != record_.stamps.end()) {
      stamps.insert(*known);
    } else {
      stamps.emplace(std::move(key),
                     was_touched(change.place) ? "changed" : look_at(change.place).stamp());
    }
  }
  if (stamps != record_.stamps) {
    record_.stamps = std::move(stamps);
    auto written = write_record(directory_ / "record.json", record_);
    if (!written) return pass(written);
  }
  for (const auto& root : record_.roots) {
    if (auto done = upper_.simplify(root); !done) return pass(done);
  }
  return changes;
}

Result<std::string> Overlay::diff(const Change& change, const std::string& name,
                                  const ProjectSecrets& secrets) {
  auto before = change.kind == ChangeKind::added ? Content() : read_content(change.place);
  auto after = change.kind == ChangeKind::deleted ? Content()
                                                  : read_kept_content(upper_.path_of(change.place));
  return describe_covered(secrets, change.place, name, std::move(before), std::move(after));
}

bool Overlay::is_as_found(const Change& change) const {
  const auto found = record_.stamps.find(stamp_key(change.place));
  if (found == record_.stamps.end()) return false;
  const auto host = look_at(change.place);
  // An apply that was cut short may have cleared the way for a directory, or taken one away.
  const bool was_cleared =
      host.type == EntryType::missing &&
      (change.type == EntryType::directory || found->second.starts_with("directory"));
  return was_cleared || host.stamp() == found->second;
}

Result<std::vector<Conflict>> Overlay::conflicts(const std::vector<Change>& chosen) {
  std::vector<Conflict> found;
  std::set<Path> deleted;
  for (const auto& change : chosen) {
    const auto& place = change.place;
    if (change.kind == ChangeKind::deleted) deleted.insert(place);
    if (const auto obstacle = obstacle_above(place); obstacle && !deleted.contains(*obstacle)) {
      found.push_back({place, fmt::format("{} is not a directory", shown(*obstacle))});
    } else if (change.kind != ChangeKind::deleted && change.type == EntryType::other) {
      found.push_back({place, "it is nested too deeply"});
    } else if (!is_as_found(change)) {
      found.push_back({place, change.kind == ChangeKind::deleted
                                  ? "the sandbox deleted it, and it has changed outside"
                                  : "it has changed outside; the sandbox's is " +
                                        printable(upper_.path_of(place).native(), 4096)});
    }
  }
  return found;
}

// With the sandbox's modes, even if only a file in them was chosen.
Result<> Overlay::make_parents(const Path& place) const {
  const auto parent = place.parent_path();
  if (look_at(parent).type != EntryType::missing) return {};
  auto made = make_parents(parent);
  return made ? put_content(parent, look_at(upper_.path_of(parent))) : made;
}

// The layer is left alone until the host has everything, so after a crash this can run again.
Result<std::vector<std::string>> Overlay::apply(const std::vector<Change>& chosen) {
  const auto write = [this](const Change& change, const Content& content) -> Result<> {
    if (content.type == EntryType::other) return fail("cannot read {}", shown(change.place));
    if (is_as_found(change)) return put_content(change.place, content);
    return fail("{} has just changed outside, and was left alone", shown(change.place));
  };
  for (const auto& change : chosen | std::views::reverse) {
    if (change.kind != ChangeKind::deleted) continue;
    if (auto done = write(change, {}); !done) return pass(done);
  }
  for (const auto& change : chosen) {
    if (change.kind == ChangeKind::deleted) continue;
    auto done = make_parents(change.place);
    if (done) done = write(change, read_kept_content(upper_.path_of(change.place)));
    if (!done) return pass(done);
  }
  for (const auto& root : record_.roots) {
    const UniqueFd directory(::open(root.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (directory && ::syncfs(directory.get()) != 0) {
      return fail_errno("cannot write to {}", shown(root));
    }
  }
  if (auto settled = settle(); !settled) return pass(settled);
  return {};
}

Result<std::vector<std::string>> Overlay::discard(const std::vector<Change>& chosen) {
  const Path* dropped = nullptr;
  for (const auto& change : chosen) {
    if (dropped != nullptr && contains(*dropped, change.place)) continue;
    dropped = &change.place;
    if (auto done = upper_.drop(root_of(change.place), change.place); !done) return pass(done);
  }
  if (auto settled = settle(); !settled) return pass(settled);
  return {};
}

}  // namespace postern::view

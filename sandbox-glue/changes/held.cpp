#include "sandbox-glue/changes/held.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/covering.hpp"
#include "sandbox-glue/changes/lock.hpp"
#include "sandbox-glue/changes/text_diff.hpp"
#include "sandbox-glue/changes/tree.hpp"

namespace postern::view {
namespace {

using enum HeldStore::Tree;

// The store has no other modes of the host's, and a file with secrets must not be opened up.
mode_t mode_on_host(const Content& host, const Content& before, const Content& now) {
  if (host.type != EntryType::file) return now.mode & 0755U;
  if (before.is_executable() == now.is_executable()) return host.mode;
  return now.is_executable() ? host.mode | ((host.mode & 0444U) >> 2U) : host.mode & 0666U;
}

std::vector<Change> with_first(ChangeKind kind, const std::vector<Change>& changes) {
  std::vector<Change> ordered;
  for (const bool first : {true, false}) {
    std::ranges::copy_if(changes, std::back_inserter(ordered),
                         [&](const Change& change) { return (change.kind == kind) == first; });
  }
  return ordered;
}

// Whether nothing but directories would be left at `place`.
bool is_cleared(const Path& place, const std::set<Path>& deleted) {
  const auto directory = open_directory(place);
  if (!directory) return deleted.contains(place);
  return std::ranges::all_of(names_in({&directory}), [&](const std::string& name) {
    return is_cleared(place / name, deleted);
  });
}

// Makes way for a file where only empty directories are left.
Result<> write_held(const Path& place, const Content& content) {
  if (look_at(place).type == EntryType::directory) {
    if (content.type == EntryType::missing) return {};
    const auto parent = open_directory(place.parent_path());
    if (parent && is_cleared(place, {})) remove_tree(*parent, place.filename());
  }
  return rewrite_content(place, content);
}

}  // namespace

Content HeldChanges::kept(HeldStore::Tree tree, const Path& place) const {
  auto content = read_kept_content(store_.path_of(tree, place));
  return content.type == EntryType::directory ? Content() : std::move(content);
}

Result<std::string> HeldChanges::diff(const Change& change, const std::string& name,
                                      const ProjectSecrets& secrets) {
  const auto& place = change.place;
  return describe_covered(secrets, place, name, kept(base, place), kept(inside, place));
}

Result<> HeldChanges::claim() {
  auto lock = take_lock(store_.directory() / "changes.lock", IfLocked::wait);
  if (!lock) return pass(lock);
  lock_ = std::move(*lock);
  return {};
}

Result<HeldChanges::Outcome> HeldChanges::outcome_of(const Change& change) const {
  const auto& place = change.place;
  const auto before = kept(base, place);
  Outcome outcome{.shown = change.kind == ChangeKind::deleted ? Content() : kept(inside, place)};
  Content& now = outcome.shown;
  if (now.type == EntryType::other || change.type == EntryType::other) {
    return fail("the sandbox's version can't be read");
  }
  auto real = read_content(place);
  if (real.type == EntryType::directory) real = {};
  // The sandbox's copies have placeholders, unless a value was revealed.
  const auto covered = [&](const Content& file) {
    return covered_text(secrets_, place, file.bytes);
  };
  const auto host_has = [&](const Content& copy) {
    return real.same_as(copy) || (real.type == EntryType::file && copy.type == real.type &&
                                  !real.large && !copy.large && covered(real) == covered(copy));
  };

  if (!host_has(before) && !host_has(now)) {
    std::optional<std::string> text;
    if (before.is_text() && real.is_text() && now.is_text()) {
      auto merged = merge_texts(before.bytes, covered(real), now.bytes);
      if (!merged) return pass(merged);
      text = std::move(*merged);
      if (!text && format_at(place) == SecretFormat::git_config) {
        text = merge_git_settings(before.bytes, covered(real), now.bytes);
      }
    }
    if (!text) {
      return fail("it has changed outside; the sandbox's is {}",
                  printable(store_.path_of(inside, place).native(), 4096));
    }
    outcome.merged = *text != now.bytes;
    now.bytes = std::move(*text);
  }

  outcome.host = {.type = now.type,
                  .mode = mode_on_host(real, before, now),
                  .bytes = now.bytes,
                  .large = UniqueFd(now.large ? ::fcntl(now.large.get(), F_DUPFD_CLOEXEC, 0) : -1),
                  .size = now.size};
  if (now.type == EntryType::file && !now.large) {
    // Postern may have taken the file from the host, values and all.
    const auto source = real.bytes.empty() ? kept(originals, place).bytes : real.bytes;
    auto restored = secrets_.restore(place, source, now.bytes);
    if (!restored) return pass(restored);
    outcome.host.bytes = std::move(*restored);
  }
  outcome.drops_secret = lacks_a_secret_of(secrets_, place, real.bytes, outcome.host.bytes);
  outcome.writes = !outcome.host.same_as(real) ||
                   (real.type == EntryType::file && outcome.host.mode != real.mode);
  return outcome;
}

Result<std::vector<Conflict>> HeldChanges::conflicts(const std::vector<Change>& chosen) {
  std::vector<Conflict> found;
  std::set<Path> deleted;
  for (const auto& change : with_first(ChangeKind::deleted, chosen)) {
    const auto& place = change.place;
    if (change.kind == ChangeKind::deleted) deleted.insert(place);
    if (const auto obstacle = obstacle_above(place); obstacle && !deleted.contains(*obstacle)) {
      found.push_back({place, fmt::format("{} is not a directory", shown(*obstacle))});
    } else if (change.kind != ChangeKind::deleted && look_at(place).type == EntryType::directory &&
               !is_cleared(place, deleted)) {
      found.push_back({place, "it is a directory outside"});
    } else if (auto outcome = outcome_of(change); !outcome) {
      found.push_back({place, std::move(outcome.error().message)});
    }
  }
  return found;
}

// The host comes first: after a crash it has what the sandbox has, and only the store is behind.
Result<> HeldChanges::apply_one(const Change& change, std::vector<std::string>& notes) const {
  const auto& place = change.place;
  auto outcome = outcome_of(change);
  if (!outcome) return fail("{}: {}", shown(place), outcome.error().message);
  if (outcome->drops_secret) {
    const auto parent = open_directory(place.parent_path());
    if (!parent) return fail_errno("cannot open {}", shown(place.parent_path()));
    auto original = store_.keep_original(*parent, place);
    if (!original) return pass(original);
    notes.push_back(fmt::format("{} has lost a secret; your version is kept as {}", shown(place),
                                printable(original->native(), 4096)));
  }
  Result<> done;
  if (outcome->writes) done = write_held(place, outcome->host);
  if (done && outcome->merged) done = write_held(store_.path_of(inside, place), outcome->shown);
  if (done) done = write_held(store_.path_of(base, place), outcome->shown);
  // Only what the sandbox removed, and so nothing that is mounted on.
  for (Path above = place.parent_path();
       done && change.kind == ChangeKind::deleted &&
       look_at(store_.path_of(inside, above)).type != EntryType::directory &&
       look_at(above).type == EntryType::directory &&
       put_content(store_.path_of(base, above), {}) && put_content(above, {});) {
    above = above.parent_path();
  }
  return done;
}

Result<std::vector<std::string>> HeldChanges::apply(const std::vector<Change>& chosen) {
  std::vector<std::string> notes;
  for (const auto& change : with_first(ChangeKind::deleted, chosen)) {
    if (auto done = apply_one(change, notes); !done) return pass(done);
  }
  return notes;
}

Result<std::vector<std::string>> HeldChanges::discard(const std::vector<Change>& chosen) {
  for (const auto& change : with_first(ChangeKind::added, chosen)) {
    const auto copy = store_.path_of(inside, change.place);
    if (const auto parent = open_directory(copy.parent_path())) {
      parent->unlock();
      if (change.type == EntryType::other) remove_tree(*parent, copy.filename());
    }
    if (auto done = write_held(copy, kept(base, change.place)); !done) return pass(done);
    // A directory that the host lacks can't be a mount's source.
    for (Path above = change.place.parent_path();
         look_at(above).type != EntryType::directory &&
         look_at(store_.path_of(inside, above)).type == EntryType::directory &&
         put_content(store_.path_of(inside, above), {});) {
      above = above.parent_path();
    }
  }
  return {};
}

}  // namespace postern::view

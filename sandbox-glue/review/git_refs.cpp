#include "sandbox-glue/review/git_refs.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/text.hpp"
#include "sandbox-glue/review/git_files.hpp"

namespace postern::view {
namespace {

constexpr const char* stash_ref = "refs/stash";
constexpr const char* brought_over = "postern: brought over from the sandbox";

// A line of a reflog has the old object, the new, who and when, a tab and the message.
std::vector<StashEntry> stash_entries(const Path& git_directory) {
  std::vector<StashEntry> entries;
  const auto log = read_kept_content(git_directory / "logs" / stash_ref);
  for (const auto line : split(log.bytes, '\n')) {
    const auto commit = split_once(split_once(line, ' ').second, ' ').first;
    const auto message = split_once(line, '\t').second;
    if (is_object_name(commit)) {
      entries.push_back({std::string(commit), message.empty() ? "WIP" : std::string(message)});
    }
  }
  return entries;
}

bool has_stash_entry(const std::vector<StashEntry>& entries, const std::string& commit) {
  return std::ranges::find(entries, commit, &StashEntry::commit) != entries.end();
}

// Git does it only if the ref still has the old value.
std::string ref_instruction(const RefMove& move) {
  const char* verb = move.after.empty() ? "delete" : move.before.empty() ? "create" : "update";
  std::string line = fmt::format("option no-deref{0}{1} {2}{0}", '\0', verb, move.name);
  for (const auto* value : {&move.after, &move.before}) {
    if (!value->empty()) line += *value + '\0';
  }
  return line;
}

}  // namespace

bool may_have_ref_changes(const GitCopy& copy, const Path& repository) {
  return std::ranges::any_of(std::array{"refs", "packed-refs", "logs/refs/stash"}, [&](auto* name) {
    return !list_differences(copy.base("/"), copy.inside("/"), repository / name).empty();
  });
}

Result<RefChanges> find_ref_changes(const GitCopy& copy, const CleanView& view,
                                    const Path& repository) {
  RefChanges changes;
  // Without these, the sandbox wrecked its git directory, and did not mean to delete each ref.
  if (!may_have_ref_changes(copy, repository) ||
      !open_directory(copy.inside(repository / "refs")) ||
      look_at(copy.inside(repository / "HEAD")).type == EntryType::missing) {
    return changes;
  }
  auto before = view.refs_of(copy.base(repository));
  if (!before) return pass(before);
  auto now = view.refs_of(copy.inside(repository));
  if (!now) return pass(now);
  for (const auto& [name, value] : *before) now->try_emplace(name);
  for (const auto& [name, value] : *now) {
    if (name != stash_ref && (*before)[name] != value) {
      changes.moves.push_back({name, (*before)[name], value});
    }
  }

  const auto earlier = stash_entries(copy.base(repository));
  changes.stashed = stash_entries(copy.inside(repository));
  for (const auto& entry : earlier) {
    if (!has_stash_entry(changes.stashed, entry.commit)) changes.unstashed.insert(entry.commit);
  }
  std::erase_if(changes.stashed,
                [&](const StashEntry& entry) { return has_stash_entry(earlier, entry.commit); });
  return changes;
}

Result<std::vector<RefMove>> RefMover::swap(std::vector<RefMove> moves) const {
  std::vector<RefMove> failed;
  if (moves.empty()) return failed;
  auto host = host_refs(repository_);
  if (!host) return pass(host);
  std::erase_if(moves, [&](const RefMove& move) { return (*host)[move.name] == move.after; });
  const auto update = [this](std::string_view instructions) {
    return host_git(repository_, {"update-ref", "-m", brought_over, "-z", "--stdin"}, instructions)
        .has_value();
  };

  std::string instructions;
  std::vector<const RefMove*> together;
  for (const auto& move : moves) {
    // A replacement changes what git shows and checks out for commits that the host trusts.
    bool done = (*host)[move.name] == move.before && !move.name.starts_with("refs/replace/");
    if (done && move.after.starts_with("ref: ")) {
      done = host_git(repository_, {"symbolic-ref", move.name, move.after.substr(5)}).has_value();
    } else if (done && move.before.starts_with("ref: ")) {
      done = move.after.empty() && host_git(repository_, {"symbolic-ref", "-d", move.name});
    } else if (done) {
      instructions += ref_instruction(move);
      together.push_back(&move);
    }
    if (!done) failed.push_back(move);
  }
  if (together.empty() || update(instructions)) return failed;
  for (const auto* move : together) {
    if (!update(ref_instruction(*move))) failed.push_back(*move);
  }
  return failed;
}

Result<> RefMover::remove(const std::vector<RefMove>& moves) const {
  auto deletions = moves;
  std::erase_if(deletions, [](const RefMove& move) { return !move.after.empty(); });
  auto failed = swap(deletions);
  if (!failed) return pass(failed);
  for (const auto& move : deletions) {
    const auto name = printable(move.name);
    if (std::ranges::find(*failed, move.name, &RefMove::name) != failed->end()) {
      notes_.push_back(fmt::format("{} was deleted inside, but has moved outside and stays", name));
    } else if (!move.name.starts_with("refs/remotes/")) {
      notes_.push_back(fmt::format("deleted {}, which was {}", name, move.before.substr(0, 12)));
    }
  }
  return {};
}

Result<> RefMover::move(const std::vector<RefMove>& moves) const {
  auto updates = moves;
  std::erase_if(updates, [](const RefMove& move) { return move.after.empty(); });
  auto failed = swap(std::move(updates));
  if (!failed) return pass(failed);
  for (const auto& move : *failed) {
    if (!is_object_name(move.after)) continue;
    auto kept = keep_aside(std::string_view(move.name).substr(5), move.after,
                           fmt::format("{} was left as it is outside", printable(move.name)));
    if (!kept) return kept;
  }
  return {};
}

Result<> RefMover::keep_aside(std::string_view name, const std::string& object,
                              std::string_view why) const {
  const auto aside = fmt::format("postern/{}/{}", copy_.directory().filename().native(), name);
  auto kept = host_git(repository_, {"update-ref", "--no-deref", "refs/" + aside, object});
  if (!kept) return pass(kept);
  notes_.push_back(fmt::format("{}; the sandbox's is kept as {}", why, printable(aside)));
  return {};
}

Result<> RefMover::update_stash(const RefChanges& changes) const {
  for (const auto& [commit, message] : changes.stashed) {
    if (has_stash_entry(stash_entries(repository_), commit)) continue;
    auto done =
        host_git(repository_, {"update-ref", "--create-reflog", "-m", message, stash_ref, commit});
    if (!done) return pass(done);
  }
  for (const auto& commit : changes.unstashed) {
    const auto entries = stash_entries(repository_);
    const auto found = std::ranges::find(entries, commit, &StashEntry::commit);
    if (found == entries.end()) continue;
    const auto entry = fmt::format("{}@{{{}}}", stash_ref, entries.end() - found - 1);
    auto done =
        entries.size() == 1
            ? host_git(repository_, {"update-ref", "-d", stash_ref, commit})
            : host_git(repository_, {"reflog", "delete", "--updateref", "--rewrite", entry});
    if (!done) return pass(done);
    notes_.push_back(fmt::format("dropped the stash {}", commit.substr(0, 12)));
  }
  return {};
}

}  // namespace postern::view

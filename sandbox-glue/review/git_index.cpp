#include "sandbox-glue/review/git_index.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/list.hpp"
#include "sandbox-glue/git/gitlinks.hpp"

namespace postern::view {
namespace {

Result<std::string> list_index(const CleanView& view, const Path& index) {
  return view.git({"ls-files", "--stage", "-v", "-z"}, {}, index);
}

StagedEntries staged_entries(std::string_view listing) {
  StagedEntries entries;
  for (const auto line : split(listing, '\0')) {
    const auto [entry, path] = split_once(line, '\t');
    if (!line.empty())
      append_all(entries.try_emplace(entries.end(), std::string(path))->second, {entry, "\n"});
  }
  return entries;
}

// The same but for the flags.
bool same_staged(std::string_view one, std::string_view other) {
  const auto unflagged = [](std::string_view line) { return split_once(line, ' ').second; };
  return std::ranges::equal(split(one, '\n'), split(other, '\n'), {}, unflagged, unflagged);
}

bool is_skipped_entry(std::string_view entry) {
  return entry.starts_with('S') || entry.starts_with('s');
}

bool has_gitlink(std::string_view entry) {
  return std::ranges::any_of(split(entry, '\n'), [](std::string_view stage) {
    return split_once(stage, ' ').second.starts_with("16");
  });
}

// For `update-index --index-info`.
std::string index_instructions(const std::string& path, std::string_view entry) {
  std::string text;
  for (const auto stage : split(entry, '\n')) {
    if (!stage.empty()) append_all(text, {stage.substr(2), "\t", path, std::string_view("\0", 1)});
  }
  return text;
}

std::string index_removal(const std::string& path, std::string_view entry) {
  return fmt::format("0 {}\t{}{}", split(entry, ' ')[2], path, '\0');
}

// The flags that the host's entries are to have, by path.
struct WantedFlags {
  std::map<std::string, bool, std::less<>> skipped;
  IndexPaths parked;
};

// In one file, and with no cache that says what git need not look at.
Result<Content> rewritten_index(const CleanView& view, const Path& index, IndexAuthor author,
                                std::string_view instructions, const WantedFlags& flags) {
  // Git trusts an entry's times only if the index is newer.
  const auto written = look_at(index).modified;
  auto done = view.git({"update-index", "--no-split-index", "--no-untracked-cache",
                        "--no-fsmonitor", "--force-write-index", "-z", "--index-info"},
                       instructions, index);
  if (done) done = read_file(index, std::size_t{1} << 30U);
  if (!done) return pass(done);
  auto edited = edit_git_index(*done, view.hash_size(), author, [&flags](IndexItem& item) {
    const auto skipped = flags.skipped.find(item.path);
    if (skipped != flags.skipped.end()) item.is_skipped = skipped->second;
    item.is_parked = flags.parked.contains(item.path);
  });
  if (!edited) return pass(edited);
  auto content = file_with(std::move(edited->bytes ? *edited->bytes : *done));
  content.modified = written;
  return content;
}

}  // namespace

bool may_have_index_changes(const GitCopy& copy, const Path& worktree) {
  return look_at(copy.inside(worktree / "index")).type == EntryType::file &&
         !list_differences(copy.base("/"), copy.inside("/"), worktree / "index").empty();
}

Result<IndexChanges> find_index_changes(const GitCopy& copy, const CleanView& view,
                                        const Path& worktree) {
  if (!may_have_index_changes(copy, worktree)) return IndexChanges();
  auto base = view.add_index(copy.base(worktree));
  auto before = base ? list_index(view, *base) : pass(base);
  if (!before) return pass(before);
  auto inside = view.add_index(copy.inside(worktree));
  auto now = inside ? list_index(view, *inside) : pass(inside);
  if (!now) return pass(now);

  IndexChanges changes{.index = std::move(*inside)};
  if (*before == *now) return changes;
  auto earlier = staged_entries(*before);
  changes.after = staged_entries(*now);
  for (auto& [path, entry] : earlier) {
    const auto found = changes.after.try_emplace(path).first;
    if (found->second == entry) {
      changes.after.erase(found);
    } else {
      changes.before.emplace(path, std::move(entry));
    }
  }
  for (const auto& [path, entry] : changes.after) changes.before.try_emplace(path);
  return changes;
}

Result<std::vector<std::string>> bring_index(const CleanView& view, const Path& worktree,
                                             const IndexChanges& changes, bool parks) {
  const auto found = look_at(worktree / "index");
  auto index = view.add_index(worktree);
  auto listing = index ? list_index(view, *index) : pass(index);
  if (!listing) return pass(listing);
  auto host = staged_entries(*listing);
  WantedFlags flags;
  visit_git_index(worktree, [&flags](const IndexItem& item) {
    if (item.is_parked) flags.parked.emplace(item.path);
  });

  std::vector<std::string> left_out;
  std::string removals;
  std::string additions;
  for (const auto& [path, entry] : changes.after) {
    auto& current = host[path];
    const auto& before = changes.before.at(path);
    if (!same_staged(current, before) && !same_staged(current, entry)) {
      left_out.push_back(path);
      continue;
    }
    if (parks && has_gitlink(entry) && !has_gitlink(current)) flags.parked.insert(path);
    // A hidden file is skipped only inside.
    flags.skipped[path] =
        is_skipped_entry(is_skipped_entry(entry) == is_skipped_entry(before) ? current : entry);
    if (!current.empty()) removals += index_removal(path, current);
    additions += index_instructions(path, entry);
    current = entry;
  }
  if (flags.skipped.empty()) return left_out;

  // The sandbox's own file has the files' times and intents to add, so it goes first.
  std::erase_if(host, [](const auto& entry) { return entry.second.empty(); });
  auto own = list_index(view, changes.index);
  if (!own) return pass(own);
  Result<Content> content = fail("it has other entries");
  if (staged_entries(*own) == host) {
    content = rewritten_index(view, changes.index, IndexAuthor::sandbox, "", flags);
  }
  if (!content) {
    content = rewritten_index(view, *index, IndexAuthor::host, removals + additions, flags);
  }
  if (!content) return pass(content);
  if (found.type == EntryType::file) content->mode = found.mode;
  auto swapped = swap_content(worktree / "index", found, *content);
  if (!swapped) return pass(swapped);
  if (!*swapped) return bring_index(view, worktree, changes, parks);
  return left_out;
}

Result<std::string> commit_index(const CleanView& view, const IndexChanges& changes) {
  auto listing = list_index(view, changes.index);
  if (!listing) return pass(listing);
  std::string instructions;
  for (const auto& [path, entry] : staged_entries(*listing)) {
    // The stages of a conflict come from commits.
    if (entry.ends_with(" 0\n")) instructions += index_instructions(path, entry);
  }
  const auto index = changes.index.parent_path() / "merged";
  auto done = view.git({"update-index", "-z", "--index-info"}, instructions, index);
  if (done) done = view.git({"write-tree", "--missing-ok"}, {}, index);
  if (done) done = view.git({"commit-tree", "-m", "Staged in a sandbox", std::string(trim(*done))});
  if (!done) return done;
  std::string commit(trim(*done));
  if (auto sent = view.send({commit}); !sent) return pass(sent);
  return commit;
}

}  // namespace postern::view

#include "sandbox-glue/review/git_index.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/list.hpp"
#include "sandbox-glue/workspace/git_config.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/git_review.hpp"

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

// Git checks a path as it enters an index, but not as it writes that file to the work tree.
bool is_plain_git_path(std::string_view path) {
  return std::ranges::none_of(split(path, '/'), [](std::string_view part) {
    return part.empty() || part == "." || part == ".." || equals_ignoring_case(part, ".git");
  });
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

// In one file, and with no cache that says what git need not look at.
Result<Content> rewritten_index(const CleanView& view, const Path& index,
                                std::string_view instructions) {
  // Git trusts an entry's times only if the index is newer.
  const auto written = look_at(index).modified;
  auto done = view.git({"update-index", "--no-split-index", "--no-untracked-cache",
                        "--no-fsmonitor", "--force-write-index", "-z", "--index-info"},
                       instructions, index);
  if (!done) return pass(done);
  auto content = read_content(index);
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

Result<std::vector<std::string>> bring_index(
    const CleanView& view, const Path& worktree, const IndexChanges& changes,
    const std::function<bool(const std::string&)>& may_be_submodule) {
  const auto found = look_at(worktree / "index");
  auto index = view.add_index(worktree);
  auto listing = index ? list_index(view, *index) : pass(index);
  if (!listing) return pass(listing);
  auto host = staged_entries(*listing);

  std::vector<std::string> left_out;
  std::string removals;
  std::string additions;
  for (const auto& [path, entry] : changes.after) {
    auto& current = host[path];
    if (current == entry) continue;
    if (current != changes.before.at(path) || !is_plain_git_path(path) ||
        (has_gitlink(entry) && !has_gitlink(current) && !may_be_submodule(path))) {
      left_out.push_back(path);
      continue;
    }
    if (!current.empty()) removals += index_removal(path, current);
    additions += index_instructions(path, entry);
    current = entry;
  }
  if (removals.empty() && additions.empty()) return left_out;

  // The sandbox's own file has flags and times too, so it is used if it says the same.
  std::erase_if(host, [](const auto& entry) { return entry.second.empty(); });
  auto own = list_index(view, changes.index);
  if (!own) return pass(own);
  auto content = staged_entries(*own) == host ? rewritten_index(view, changes.index, "")
                                              : rewritten_index(view, *index, removals + additions);
  if (!content) return pass(content);
  content->mode = found.type == EntryType::file ? found.mode : 0644;
  auto swapped = swap_content(worktree / "index", found, *content);
  if (!swapped) return pass(swapped);
  if (!*swapped) return bring_index(view, worktree, changes, may_be_submodule);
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

bool is_inert_checkout(const Path& checkout, int room) {
  if (look_at(checkout / ".git").type == EntryType::missing) return true;
  const auto git_directory = git_directory_of(checkout);
  if (!git_directory || room == 0) return false;
  const auto common = common_directory_of(*git_directory);
  const auto is_this_checkout = [&](const std::string& value) {
    return resolve(*git_directory / value).path == checkout;
  };
  for (const auto& file : {common / "config", *git_directory / "config.worktree"}) {
    const auto config = read_content(file);
    if (config.type != EntryType::missing &&
        (!config.is_text() || !parse_git_config(config.bytes) ||
         !review_git_config("", config.bytes, false, is_this_checkout).refused.empty())) {
      return false;
    }
  }
  return std::ranges::all_of(list(common / "hooks"),
                             [](const Listed& hook) { return hook.name.ends_with(".sample"); }) &&
         std::ranges::all_of(read_git_index(*git_directory), [&](const IndexEntry& entry) {
           return !entry.is_submodule || is_inert_checkout(checkout / entry.path, room - 1);
         });
}

}  // namespace postern::view

#include "sandbox-glue/git/roles.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/workspace/git_config.hpp"

namespace postern::view {
namespace {

struct RoleRule {
  const char* pattern;
  GitRole role = GitRole::data;
  int flags = 0;
};
constexpr int and_below = FNM_LEADING_DIR;

// The first that matches counts, and what none matches is held. A file system may ignore case.
constexpr auto role_rules = std::to_array<RoleRule>({
    {"objects/info"},
    {"objects/info/commit-graph*", GitRole::data, and_below},
    {"objects/info/packs*"},
    {"objects/info/tmp_*"},
    {"objects/info", GitRole::held, and_below | FNM_CASEFOLD},
    {"objects", GitRole::data, and_below},
    {"refs", GitRole::data, and_below},
    {"logs", GitRole::data, and_below},
    {"HEAD", GitRole::text},
    {"config", GitRole::config},
    {"index", GitRole::index},
    {"commondir", GitRole::text},
    {"gitdir", GitRole::text},
    {"config.worktree", GitRole::config},
    {"HEAD.lock", GitRole::lock},
    {"config.lock", GitRole::lock},
    {"config.worktree.lock", GitRole::lock},
    {"index*.lock", GitRole::lock},
    {"index.stash.*", GitRole::lock},
    {"next-index-*.lock", GitRole::lock},
    {"sharedindex.*", GitRole::read_only},
    {"packed-refs*"},
    {"shallow*"},
    {"reftable", GitRole::data, and_below},
    {"rr-cache", GitRole::data, and_below},
    {"lost-found", GitRole::data, and_below},
    {"*_HEAD"},
    {"*_HEAD.lock"},
    {"*MSG"},
    {"*MSG.lock"},
    {"AUTO_MERGE*"},
    {"BISECT_*"},
    {"MERGE_*"},
    {"NOTES_MERGE_*", GitRole::data, and_below},
    {"EDIT_DESCRIPTION"},
    {"description"},
    {"gc.log*"},
    {"gc.pid*"},
    {"locked"},
    {"hooks/*.sample"},
    {"info/exclude"},
    {"info/refs*"},
    {"info/sparse-checkout*"},
    {"lfs/bad", GitRole::data, and_below},
    {"lfs/cache", GitRole::data, and_below},
    {"lfs/incomplete", GitRole::data, and_below},
    {"lfs/logs", GitRole::data, and_below},
    {"lfs/objects", GitRole::data, and_below},
    {"lfs/tmp", GitRole::data, and_below},
    {"lfs/lockcache.db"},
    {"rebase-merge/git-rebase-todo", GitRole::text},
    {"rebase-merge/git-rebase-todo.lock", GitRole::lock},
    {"rebase-merge/git-rebase-todo.backup*"},
    {"rebase-merge/strategy", GitRole::text},
    {"rebase-merge/strategy_opts"},
    {"rebase-apply/apply-opt", GitRole::text},
    {"sequencer/todo", GitRole::text},
    {"sequencer/opts", GitRole::text},
    {"sequencer/todo.lock", GitRole::lock},
    {"sequencer/opts.lock", GitRole::lock},
    {"sequencer/abort-safety"},
    {"sequencer/head*"},
    {"rebase-*/apply-opt*", GitRole::held, FNM_CASEFOLD},
    {"rebase-*/git-rebase-todo*", GitRole::held, FNM_CASEFOLD},
    {"rebase-*/strategy*", GitRole::held, FNM_CASEFOLD},
    {"rebase-apply/[0-9a-z]*"},
    {"rebase-merge/[a-z]*"},
});

constexpr auto own_git_folders = std::to_array<std::string_view>(
    {"NOTES_MERGE_WORKTREE", "branches", "hooks", "info", "lfs", "logs", "lost-found", "modules",
     "objects", "rebase-apply", "rebase-merge", "refs", "reftable", "remotes", "rr-cache",
     "sequencer", "worktrees"});

GitRole role_of(std::string_view name, bool is_directory) {
  if (is_directory && (name.empty() || is_among(own_git_folders, name))) return GitRole::data;
  const std::string text(name);
  const auto* const rule = std::ranges::find_if(role_rules, [&](const RoleRule& each) {
    return ::fnmatch(each.pattern, text.c_str(), each.flags | FNM_PATHNAME) == 0;
  });
  const auto role = rule == role_rules.end() ? GitRole::held : rule->role;
  if (!is_directory || role == GitRole::held) return role;
  // Only a rule for a whole tree is about directories.
  return (rule->flags & and_below) != 0 || name == "objects/info" ? role : GitRole::held;
}

// A submodule's name can lead to any directory below `modules`, and git takes that for a
// repository if it has one of these. The rules let `lfs` have no HEAD.
bool could_make_repository(std::string_view name) {
  const auto parts = split(name, '/');
  return std::any_of(parts.begin() + (parts[0] == "lfs" && parts.size() > 1 ? 2 : 1), parts.end(),
                     [](std::string_view part) {
                       return equals_ignoring_case(part, "objects") ||
                              equals_ignoring_case(part, "commondir");
                     });
}

constexpr std::string_view held_step_mark = "# held by postern: ";

bool is_merge_strategy(std::string_view name) {
  return is_among(split("octopus ort ours recursive resolve subtree", ' '), name);
}

bool is_head(std::string_view line) {
  if (line.starts_with("ref: refs/")) return !line.contains('\0');
  return (line.size() == 40 || line.size() == 64) &&
         line.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// They are quoted as for a shell, and some that are not listed write files.
bool are_options_of_am(std::string_view line) {
  return std::ranges::all_of(split(line, ' '), [](std::string_view word) {
    const auto known = split(
        "'-C '-p '--directory= '--exclude= '--ignore- '--include= '--reject' '--whitespace=", ' ');
    return word.empty() ||
           (word.ends_with('\'') && std::ranges::count(word, '\'') == 2 &&
            std::ranges::any_of(known, [word](auto start) { return word.starts_with(start); }));
  });
}

bool are_options_of_sequencer(std::string_view text) {
  const auto settings = parse_git_config(text);
  return settings && std::ranges::all_of(*settings, [](const GitSetting& setting) {
           return setting.section == "options" &&
                  (setting.key != "strategy" || is_merge_strategy(setting.value.value_or("")));
         });
}

std::string without_commands(std::string_view text, std::string_view before) {
  const auto lines_before = split(before, '\n');
  const std::set<std::string_view> own(lines_before.begin(), lines_before.end());
  std::string kept;
  for (const auto line : split(text, '\n')) {
    const auto step = trim(line);
    // `exec`, or `x` for short.
    if ((step.starts_with("ex") || step.starts_with('x')) && !own.contains(line)) {
      kept += held_step_mark;
    }
    kept.append(line).push_back('\n');
  }
  kept.pop_back();
  return kept;
}

}  // namespace

GitPlace place_in_git(std::string_view path, std::size_t root, std::size_t known,
                      bool is_directory) {
  GitPlace place{.git_directory = path.substr(0, known)};
  const auto enter = [&](std::size_t length) {
    place.git_directory = path.substr(0, place.git_directory.size() + length);
    place.name = path.substr(std::min(path.size(), place.git_directory.size() + 1));
  };
  const auto next_folder = [&] {
    const auto [first, rest] = split_once(place.name, '/');
    return is_directory || !rest.empty() ? first : std::string_view();
  };
  enter(0);
  while (place.name.starts_with("modules/") || place.name.starts_with("worktrees/")) {
    const auto kind = next_folder();
    enter(kind.size() + 1);
    if (next_folder().empty()) return {GitRole::held, place.git_directory, place.worktree, {}};
    // A submodule's name may have slashes. It ends where something of git's own begins.
    do {
      enter(next_folder().size() + 1);
    } while (kind == "modules" && !next_folder().empty() &&
             !is_among(own_git_folders, next_folder()));
    if (kind == "worktrees") place.worktree = place.git_directory;
  }
  const bool is_trap =
      place.git_directory.substr(root).contains("/modules/") && could_make_repository(place.name);
  place.role = is_trap ? GitRole::held : role_of(place.name, is_directory);
  return place;
}

Result<std::string> text_for_host(std::string_view name, std::string_view text,
                                  std::string_view before) {
  if (name.ends_with("todo")) return without_commands(text, before);
  const auto line = text.ends_with('\n') ? text.substr(0, text.size() - 1) : text;
  if (text == before && !text.empty()) return std::string(text);
  // Where there is no valid HEAD, git looks for a repository among the sandbox's files.
  if (name == "HEAD" && !is_head(line)) return fail("it names no branch and no commit");
  if (name == "commondir" && line != "../..") return fail("it leads to another repository");
  if (name == "gitdir" && (line.contains('\n') || line.contains('\0')))
    return fail("it is no path");
  if ((name == "rebase-merge/strategy" && !is_merge_strategy(line)) ||
      (name == "sequencer/opts" && !are_options_of_sequencer(text))) {
    return fail("a merge strategy that is not git's own is a program");
  }
  if (name == "rebase-apply/apply-opt" && !are_options_of_am(line)) {
    return fail("it has an option that is not known to be harmless");
  }
  return std::string(text);
}

std::string text_for_sandbox(std::string_view text) {
  return replace_all(fmt::format("\n{}", text), fmt::format("\n{}", held_step_mark), "\n")
      .substr(1);
}

}  // namespace postern::view

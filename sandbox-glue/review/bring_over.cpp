#include "sandbox-glue/review/bring_over.hpp"

#include <sys/xattr.h>

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/text_diff.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/review/covered_commits.hpp"
#include "sandbox-glue/review/git_files.hpp"
#include "sandbox-glue/review/git_index.hpp"
#include "sandbox-glue/review/git_settings.hpp"

namespace postern::view {
namespace {

struct WorktreeWork {
  Path place;  // its git directory
  std::vector<Path> records;
  IndexChanges index;
  bool stays = false;  // its HEAD leads to placeholders, so the host keeps its own
};

// A commit with placeholders, to which nothing of the host's is moved.
struct Withheld {
  std::string name;  // as for `RefMover::keep_aside`
  std::string commit;
  std::string why;
};

struct RepositoryWork {
  CleanView view;
  RefChanges refs;
  std::vector<WorktreeWork> worktrees;
  std::vector<Withheld> withheld;
};

bool differs_inside(const GitCopy& copy, const Path& place) {
  return !list_differences(copy.base("/"), copy.inside("/"), place).empty();
}

// Nothing, and quickly, if the sandbox left the repository alone.
Result<std::optional<RepositoryWork>> find_git_work(const GitCopy& copy,
                                                    const CopiedRepository& repository) {
  std::vector<WorktreeWork> worktrees;
  bool changed = may_have_ref_changes(copy, repository.place) ||
                 differs_inside(copy, repository.place / "shallow");
  for (const auto& place : repository.worktrees) {
    worktrees.push_back({place, changed_records(copy, place)});
    changed = changed || !worktrees.back().records.empty() || may_have_index_changes(copy, place);
  }
  if (!changed || look_at(copy.inside(repository.place / "HEAD")).type == EntryType::missing) {
    return std::nullopt;
  }
  auto view = CleanView::make(copy, repository.place);
  auto refs = view ? find_ref_changes(copy, *view, repository.place) : pass(view);
  if (!refs) return pass(refs);
  for (auto& worktree : worktrees) {
    auto index = find_index_changes(copy, *view, worktree.place);
    if (!index) return pass(index);
    worktree.index = std::move(*index);
  }
  return RepositoryWork{std::move(*view), std::move(*refs), std::move(worktrees)};
}

// Where the `gitdir` file at `file` says that a linked worktree is.
Path linked_checkout(const Path& worktree, const Path& file) {
  const auto pointer = read_kept_content(file);
  if (!pointer.is_text()) return {};
  const auto dot_git = tidy(worktree / trim(pointer.bytes));
  return dot_git.filename() == ".git" ? resolve(dot_git.parent_path()).path : Path();
}

// Empty unless the sandbox could write there: another checkout's HEAD and index are not its own.
Path own_checkout(const GitCopy& copy, const Path& repository, const Path& worktree) {
  Path checkout = repository.filename() == ".git" ? repository.parent_path() : repository;
  if (worktree != repository) {
    const auto file = worktree / "gitdir";
    const auto host = linked_checkout(worktree, file);
    const auto before = linked_checkout(worktree, copy.base(file));
    checkout = linked_checkout(worktree, copy.inside(file));
    if (host != checkout && (host != before || (!host.empty() && !copy.is_writable(host))))
      return {};
  } else if (const auto named = git_value(repository / "config", "core.worktree"); !named.empty()) {
    checkout = resolve(repository / named).path;
  }
  return copy.is_writable(checkout) || checkout == copy.record().checkout ? checkout : Path();
}

// For a submodule or a worktree that the sandbox added. HEAD is set with the other records.
Result<> make_git_directory(const GitCopy& copy, const Path& repository, const Path& worktree) {
  const bool is_new = look_at(copy.base(worktree / "HEAD")).type == EntryType::missing;
  if (worktree != repository) {
    const auto checkout = own_checkout(copy, repository, worktree);
    if (checkout.empty() || checkout == linked_checkout(worktree, worktree / "gitdir")) return {};
    auto done = put_content(worktree / "commondir", file_with("../..\n"));
    // So that a later sandbox may remove it.
    if (is_new) ::lsetxattr(worktree.c_str(), made_by_sandbox, "", 0, 0);
    return done ? put_content(worktree / "gitdir", file_with((checkout / ".git\n").native()))
                : done;
  }
  if (!is_new || look_at(copy.inside(worktree / "HEAD")).type != EntryType::file) return {};
  if (!is_among(changed_records(copy, worktree), worktree / "HEAD")) {
    return fail("{} is not valid", shown(worktree / "HEAD"));
  }
  if (auto head = bring_record(copy, worktree, worktree / "HEAD"); !head) return pass(head);
  for (const char* name : {"objects/pack", "objects/info", "refs/heads", "refs/tags"}) {
    if (auto made = make_directory(repository / name); !made) return pass(made);
  }
  return {};
}

// Reflogs, MERGE_HEAD and the like name objects that no ref leads to.
void add_named_objects(const GitCopy& copy, const Path& place, std::set<std::string>& tips) {
  const auto before = read_kept_content(copy.base(place));
  const auto now = read_kept_content(copy.inside(place));
  std::string_view text = now.bytes;
  if (text.starts_with(before.bytes) && before.bytes.ends_with('\n')) {
    text.remove_prefix(before.bytes.size());
  }
  while (!text.empty()) {
    const auto word = text.substr(0, text.find_first_of(" \t\n"));
    if (is_object_name(word)) tips.emplace(word);
    text.remove_prefix(std::min(text.size(), word.size() + 1));
  }
}

std::string head_in(const Path& git_directory) {
  return std::string(trim(read_kept_content(git_directory / "HEAD").bytes));
}

std::string short_ref(std::string_view name) {
  for (const std::string_view prefix : {"ref: ", "refs/", "heads/"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return printable(is_object_name(name) ? name.substr(0, 12) : name, 100);
}

// Takes out of `work` whatever would lead the host's git to write placeholders over a file.
Result<> withhold_placeholders(const GitCopy& copy, const Path& repository,
                               const CoveredFiles& covered, RepositoryWork& work,
                               std::vector<std::string>& notes) {
  std::vector<Path> checkouts;
  checkouts.reserve(work.worktrees.size());
  std::set<std::string> tips;
  for (auto& worktree : work.worktrees) {
    const Path& checkout = checkouts.emplace_back(own_checkout(copy, repository, worktree.place));
    std::erase_if(worktree.index.after, [&](const auto& staged) {
      const bool is_covered = !staged.second.empty() && covered.has(checkout, staged.first);
      if (is_covered) notes.push_back(left_out_of_index(staged.first));
      return is_covered;
    });
    if (auto head = head_in(copy.inside(worktree.place)); is_object_name(head)) tips.insert(head);
  }
  const auto is_own = [](const RefMove& move) { return !move.name.starts_with("refs/remotes/"); };
  for (const auto& move : work.refs.moves) {
    if (is_own(move) && is_object_name(move.after)) tips.insert(move.after);
  }
  for (const auto& entry : work.refs.stashed) tips.insert(entry.commit);
  auto found = find_covered_commits(work.view, repository, tips, covered, checkouts);
  if (!found) return pass(found);

  const auto withholds = [&](const std::string& name, const std::string& commit) {
    const auto path = found->find(commit);
    if (path == found->end()) return false;
    work.withheld.push_back(
        {name, commit,
         fmt::format("{} was not brought over, since a checkout would put placeholders over the "
                     "secrets in {}",
                     short_ref(name), printable(path->second, 200))});
    return true;
  };
  std::erase_if(work.refs.stashed, [&](const StashEntry& entry) {
    return withholds("stash-" + entry.commit.substr(0, 12), entry.commit);
  });
  std::set<std::string> heads;
  std::erase_if(work.refs.moves, [&](const RefMove& move) {
    if (!is_own(move) || !withholds(move.name.substr(5), move.after)) return false;
    heads.insert("ref: " + move.name);
    std::erase(work.worktrees.front().records, repository / "logs" / move.name);
    return true;
  });
  for (auto& worktree : work.worktrees) {
    const auto head = head_in(copy.inside(worktree.place));
    // A new worktree has no HEAD to keep.
    worktree.stays =
        (heads.contains(head) || found->contains(head)) && !is_missing(worktree.place / "HEAD");
  }
  return {};
}

class Bringer {
 public:
  Bringer(const GitCopy& copy, const Path& repository, const RepositoryWork& work, bool parks,
          std::vector<std::string>& notes)
      : copy_(copy), repository_(repository), work_(work), parks_(parks), notes_(notes) {}

  // Objects, then refs, then what depends on both.
  Result<> run() {
    auto done = bring_large_files(copy_, repository_);
    if (done) done = send_objects();
    for (const auto& [name, commit, why] : work_.withheld) {
      if (done) done = mover_.keep_aside(name, commit, why);
    }
    if (done) done = mover_.remove(work_.refs.moves);
    if (done) done = bring_records(true);
    if (done) done = mover_.move(work_.refs.moves);
    if (done) done = mover_.update_stash(work_.refs);
    if (done) done = bring_records(false);
    for (const auto& worktree : work_.worktrees) {
      if (done && !worktree.index.after.empty()) done = bring_staged(worktree);
    }
    return done;
  }

 private:
  Result<> send_objects() const {
    // `git fsck` can then find what was staged or stashed and dropped. Debris must not be in the
    // way of the rest, so this may fail.
    std::ignore = work_.view.send_all();
    std::set<std::string> tips;
    for (const auto& move : work_.refs.moves) {
      if (is_object_name(move.after)) tips.insert(move.after);
    }
    for (const auto& entry : work_.refs.stashed) tips.insert(entry.commit);
    for (const auto& each : work_.withheld) tips.insert(each.commit);
    for (const auto& worktree : work_.worktrees) {
      for (const auto& place : worktree.records) add_named_objects(copy_, place, tips);
    }
    auto done = work_.view.send_history(std::move(tips));
    for (const auto& worktree : work_.worktrees) {
      if (done && !worktree.index.after.empty()) done = work_.view.send({}, worktree.index.index);
    }
    return done;
  }

  std::string aside_name(const Path& worktree, const char* name) const {
    if (worktree == repository_) return name;
    return fmt::format("{}-{}", name, to_hex(worktree.filename().native()).substr(0, 40));
  }

  // Reflogs come before the refs move, which adds to them.
  Result<> bring_records(bool logs) const {
    for (const auto& worktree : work_.worktrees) {
      const bool is_own =
          !worktree.stays && !own_checkout(copy_, repository_, worktree.place).empty();
      for (const auto& place : worktree.records) {
        if (contains(worktree.place / "logs", place) != logs) continue;
        const bool is_shared = contains(repository_ / "logs/refs", place) ||
                               contains(repository_ / "rr-cache", place) ||
                               place == repository_ / "info/exclude";
        auto brought = is_own || is_shared ? bring_record(copy_, worktree.place, place) : false;
        if (!brought) return pass(brought);
        if (*brought || place != worktree.place / "HEAD") continue;
        const auto head = head_in(copy_.inside(worktree.place));
        const auto why = fmt::format("{} was left as it is outside",
                                     shown(place.lexically_relative(repository_)));
        if (!is_object_name(head)) {
          notes_.push_back(fmt::format("{}; the sandbox was on {}", why, short_ref(head)));
        } else if (auto kept = mover_.keep_aside(aside_name(worktree.place, "HEAD"), head, why);
                   !kept) {
          return kept;
        }
      }
    }
    return {};
  }

  Result<> bring_staged(const WorktreeWork& worktree) const {
    std::string why = "another checkout's index was left as it is";
    if (!own_checkout(copy_, repository_, worktree.place).empty()) {
      auto left_out = bring_index(work_.view, worktree.place, worktree.index, parks_);
      if (!left_out) return pass(left_out);
      if (left_out->empty()) return {};
      why = fmt::format("the index was left as it is for {}{}", shown(left_out->front()),
                        left_out->size() > 1 ? " and more" : "");
    }
    auto commit = commit_index(work_.view, worktree.index);
    if (!commit) return pass(commit);
    return mover_.keep_aside(aside_name(worktree.place, "index"), *commit, why);
  }

  const GitCopy& copy_;
  const Path& repository_;
  const RepositoryWork& work_;
  bool parks_;
  std::vector<std::string>& notes_;
  RefMover mover_{copy_, repository_, notes_};
};

// Not one that is merely out of the sandbox's view, or that the host has used since.
void remove_worktrees(const GitCopy& copy, const Path& repository) {
  const auto place = repository / "worktrees";
  const auto base = open_directory(copy.base(place));
  const auto host = open_directory(place);
  if (!base || !host) return;
  for (const auto& name : names_in({&base})) {
    const auto checkout = linked_checkout(place / name, place / name / "gitdir");
    if (look_at(copy.inside(place / name)).type == EntryType::missing &&
        copy.is_writable(checkout) && is_missing(checkout) && same_tree(*base, *host, name)) {
      remove_tree(*host, name);
    }
  }
}

std::vector<std::string> headlines_of(const GitCopy& copy, const RepositoryWork& work) {
  std::vector<std::string> lines;
  lines.reserve(work.refs.moves.size());
  for (const auto& move : work.refs.moves) {
    lines.push_back(short_ref(move.name) + (move.after.empty() ? " deleted" : ""));
  }
  if (!work.refs.stashed.empty() || !work.refs.unstashed.empty()) lines.emplace_back("the stash");
  bool has_records = false;
  for (const auto& [place, records, index, stays] : work.worktrees) {
    if (!stays && is_among(records, place / "HEAD")) {
      lines.push_back("HEAD at " + short_ref(head_in(copy.inside(place))));
    }
    if (!index.after.empty()) lines.emplace_back("the index");
    has_records = has_records || !records.empty();
  }
  if (lines.empty() && has_records) lines.emplace_back("git's own records");
  return lines;
}

Result<std::string> details_of(const GitCopy& copy, const RepositoryWork& work) {
  std::string text;
  std::string revisions;
  for (const auto& [name, before, after] : work.refs.moves) {
    text += fmt::format("{}: {} -> {}\n", printable(name),
                        before.empty() ? "nothing" : short_ref(before),
                        after.empty() ? "nothing" : short_ref(after));
    if (is_object_name(after)) revisions += after + '\n';
  }
  for (const auto& entry : work.refs.stashed) text += "stashed: " + printable(entry.message) + '\n';
  for (const auto& commit : work.refs.unstashed)
    text += "stash dropped: " + short_ref(commit) + '\n';
  for (const auto& [place, records, index, stays] : work.worktrees) {
    const auto head = head_in(copy.inside(place));
    if (is_object_name(head) && head != head_in(copy.base(place))) revisions += head + '\n';
    for (const auto& [path, entry] : index.after) text += "index: " + printable(path) + '\n';
  }
  if (revisions.empty()) return text;
  auto known = without_hosts_history(work.worktrees.front().place);
  if (!known) return known;
  revisions += *known;
  auto log = work.view.git({"log", "--stat", "-n1000", "--ignore-missing", "--stdin"}, revisions);
  if (!log) return log;
  return text + printable_lines(*log);
}

Result<> hold_back_from(const HeldStore& store, const GitCopy& copy,
                        const CopiedRepository& repository) {
  for (const auto& worktree : repository.worktrees) {
    Result<> done;
    if (worktree == repository.place) done = settle_settings(store, copy, worktree / "config");
    if (done) done = settle_settings(store, copy, worktree / "config.worktree");
    if (done) done = hold_other_files(store, copy, worktree);
    if (!done) return done;
  }
  return {};
}

Result<std::vector<std::string>> bring_repository(const HeldStore& store, const GitCopy& copy,
                                                  const CopiedRepository& repository, bool parks) {
  std::vector<std::string> notes;
  if (is_missing(repository.place / "HEAD") && !is_missing(copy.base(repository.place / "HEAD"))) {
    auto work = find_git_work(copy, repository);
    if (work && !*work) return notes;
    return fail("it has been removed outside");
  }
  for (const auto& worktree : repository.worktrees) {
    if (auto made = make_git_directory(copy, repository.place, worktree); !made) return pass(made);
  }
  if (auto held = hold_back_from(store, copy, repository); !held) return pass(held);
  auto work = find_git_work(copy, repository);
  if (!work) return pass(work);
  if (*work) {
    auto done = withhold_placeholders(copy, repository.place, CoveredFiles(store), **work, notes);
    if (!done) return pass(done);
    const auto lines = headlines_of(copy, **work);
    if (!lines.empty()) notes.push_back("brought over " + in_few_words(lines));
    done = Bringer(copy, repository.place, **work, parks, notes).run();
    if (!done) return pass(done);
  }
  remove_worktrees(copy, repository.place);
  return notes;
}

}  // namespace

std::string in_few_words(std::vector<std::string> headlines) {
  constexpr std::size_t most = 6;
  if (const auto count = headlines.size(); count > most) {
    headlines.resize(most);
    headlines.back() = fmt::format("{} more", count - most + 1);
  }
  return join(headlines, ", ");
}

Result<> hold_back(const HeldStore& store, const GitCopy& copy) {
  for (const auto& repository : copy.repositories()) {
    if (auto held = hold_back_from(store, copy, repository); !held) return held;
  }
  return {};
}

Result<GitWork> describe_git_work(const GitCopy& copy) {
  GitWork described;
  for (const auto& repository : copy.repositories()) {
    auto work = find_git_work(copy, repository);
    if (!work) return pass(work);
    if (!*work) continue;
    auto details = details_of(copy, **work);
    if (!details) return pass(details);
    const auto label = repository.place == copy.record().place
                           ? ""
                           : shown(repository.place, copy.record().place) + ": ";
    for (const auto& line : headlines_of(copy, **work)) described.headlines.push_back(label + line);
    if (!details->empty()) described.details += (label.empty() ? "" : label + '\n') + *details;
  }
  return described;
}

Result<std::vector<std::string>> bring_over(const HeldStore& store, const GitCopy& copy,
                                            const Path& project) {
  const bool parks =
      copy.record().mode == GitMode::live || !is_only_user(open_to_share(copy.record().place));
  std::vector<std::string> notes;
  for (const auto& repository : copy.repositories()) {
    auto lines = bring_repository(store, copy, repository, parks);
    if (!lines) {
      return fail(
          "cannot bring over {}: {}; the sandbox's is {}, until `postern changes` applies "
          "or discards it",
          shown(repository.place, project), lines.error().message,
          printable(copy.inside(repository.place).native(), 4096));
    }
    for (const auto& line : *lines) {
      notes.push_back(fmt::format("{}: {}", shown(repository.place, project), line));
    }
  }
  copy.remove();
  return notes;
}

}  // namespace postern::view

#include "sandbox-glue/review/git_copy.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "proxy/core/crypto.hpp"
#include "proxy/core/lists.hpp"
#include "sandbox-glue/changes/lock.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/git/covered_files.hpp"
#include "sandbox-glue/git/gitlinks.hpp"
#include "sandbox-glue/git/masking.hpp"
#include "sandbox-glue/git/roles.hpp"
#include "sandbox-glue/git/survey.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

// Other tools keep directories of any size beside these.
constexpr auto copied_git_directories = std::to_array<std::string_view>(
    {"refs", "logs", "hooks", "info", "branches", "remotes", "rebase-merge", "rebase-apply",
     "sequencer", "rr-cache", "worktrees", "modules"});

bool has_git_head(const Path& place) {
  const auto type = look_at(place / "HEAD").type;
  return type == EntryType::file || type == EntryType::link;
}

Result<UniqueFd> lock_git_copy(const Path& directory, IfLocked otherwise) {
  return take_lock(directory.native() + ".lock", otherwise);
}

}  // namespace

struct GitCopy::Maker {
  Result<> put_in_both(const Path& place, const Content& content) const {
    auto done = put_content(copy.base(place), content);
    return done ? put_content(copy.inside(place), content) : done;
  }

  Result<> borrow(const Path& place) const {
    copy.record_.borrowed.push_back(place);
    return put_in_both(mount_point_of(place), {.type = EntryType::directory});
  }

  // Git LFS has no alternates, so each object is a link.
  Result<> link_large_files(const Path& objects, const Path& below) const {
    for (const auto& [name, type] : list(objects / below)) {
      auto done = type == EntryType::directory
                      ? link_large_files(objects, below / name)
                      : put_content(copy.inside(objects / below / name),
                                    {.type = EntryType::link,
                                     .bytes = (mount_point_of(objects) / below / name).native()});
      if (!done) return done;
    }
    return {};
  }

  Result<> mask_secrets(const Path& place) const {
    const auto masking = masking_of(plan.place_of(copy.record_.place, place.native(), false));
    if (!masking) return {};
    const auto found = look_at(copy.base(place));
    if (found.type != EntryType::file) return {};
    auto text = read_file(copy.base(place), std::size_t{1} << 30U);
    if (!text) return pass(text);
    auto content = file_with(masked_text(*masking, *text));
    content.mode = found.mode;
    return content.bytes == *text ? Result<>() : put_content(copy.base(place), content);
  }

  Result<> copy_file(const Path& place) const {
    const auto host = open_directory(place.parent_path());
    const auto base = open_directory(copy.base(place.parent_path()));
    const auto inside = open_directory(copy.inside(place.parent_path()));
    if (!host || !base || !inside) return fail_errno("cannot copy {}", shown(place));
    const std::string name = place.filename();
    // Git never writes an index in place, and it is the one large file.
    const bool linked = name == "index" &&
                        ::linkat(host->descriptor(), "index", base->descriptor(), "index", 0) == 0;
    auto done = linked ? Result<>() : copy_tree(*host, *base, name);
    if (!done && host->type_of(name) == EntryType::missing) return {};
    if (done) done = mask_secrets(place);
    return done ? copy_tree(*base, *inside, name) : done;
  }

  Result<> copy_entry(const Path& place, bool in_git_directory) const {
    const auto type = look_at(place).type;
    const std::string name = place.filename();
    if (type == EntryType::missing || (type == EntryType::file && name.ends_with(".lock")))
      return {};
    if (is_among(plan.hidden, place)) {
      return put_in_both(
          place, {.type = type == EntryType::directory ? type : EntryType::file, .mode = 0644});
    }
    if (type == EntryType::file && in_git_directory && is_git_settings_name(name)) {
      auto text = settings(place);
      return text ? put_in_both(place, file_with(std::move(*text))) : pass(text);
    }
    if (type == EntryType::file && name.ends_with("todo")) {
      return put_in_both(place, file_with(text_for_sandbox(small_file(place))));
    }
    if (type != EntryType::directory) return copy_file(place);
    if (!in_git_directory || is_among(copied_git_directories, name)) return copy_directory(place);
    if (name == "lfs") {
      if (!open_directory(place / "objects")) return {};
      auto done = borrow(place / "objects");
      return done ? link_large_files(place / "objects", "") : done;
    }
    auto done = borrow(place);
    if (!done || name != "objects") return done;
    done = put_content(copy.inside(place / "pack"), {.type = EntryType::directory});
    return done
               ? put_content(copy.inside(place / "info/alternates"), file_with("../host-objects\n"))
               : done;
  }

  Result<> copy_directory(const Path& place) const {
    if (auto made = put_in_both(place, {.type = EntryType::directory, .mode = 0755}); !made) {
      return made;
    }
    const bool is_git_directory =
        place == copy.record_.place ||
        (has_git_head(place) && (present(place / "objects") || present(place / "commondir")));
    const auto names = names_at(place);
    // `refs` before `packed-refs`, to which the host's git may be moving some.
    for (const auto& name : names | std::views::reverse) {
      if (auto done = copy_entry(place / name, is_git_directory); !done) return done;
    }
    const auto known = plan.known.find(place.native());
    return known == plan.known.end() ? Result<>() : disguise(place, known->second);
  }

  // As a view shows it: no gitlink is parked, hidden and covered files count as unchanged, and
  // git prunes no worktree that is out of sight.
  Result<> disguise(const Path& git_directory, const KnownGitDirectory& known) const {
    if (known.looks_locked && is_missing(git_directory / "locked")) {
      if (auto done = put_in_both(git_directory / "locked", file_with("")); !done) return done;
    }
    IndexPaths skipped = known.hidden;
    const Path checkout = covered.empty() ? Path() : work_tree_of(git_directory);
    bool differs = false;
    visit_git_index(copy.base(git_directory), [&](const IndexItem& item) {
      differs = differs || item.is_parked;
      if (covered.has(checkout, item.path)) skipped.emplace(item.path);
    });
    if (!differs && skipped.empty()) return {};
    const auto hash_size = hash_size_in(git_directory);
    const auto edit = [&](std::string_view index) {
      auto edited = edit_git_index(index, hash_size, IndexAuthor::host, [&](IndexItem& item) {
        item.is_parked = false;
        item.is_skipped = item.is_skipped || skipped.contains(item.path);
      });
      return edited ? std::move(edited->bytes) : std::nullopt;
    };
    auto done = change_git_file(copy.base(git_directory / "index"), edit);
    return done ? change_git_file(copy.inside(git_directory / "index"), edit) : done;
  }

  GitCopy& copy;
  const GitPlan& plan;
  const ShowSettings& settings;
  CoveredFiles covered;
};

UniqueFd open_to_share(const Path& git_directory) {
  UniqueFd directory(::open(git_directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  ::flock(directory.get(), LOCK_SH);
  return directory;
}

bool is_only_user(const UniqueFd& shared) {
  return ::flock(shared.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool is_git_settings_name(const Path& name) {
  return name == "config" || name == "config.worktree";
}

std::set<std::string> names_at(const Path& place) {
  const auto directory = open_directory(place);
  if (directory) directory->unlock_for(R_OK | X_OK);
  return names_in({&directory});
}

Path GitCopy::mount_point_of(const Path& borrowed) {
  return borrowed.filename() == "objects" ? borrowed.parent_path() / "host-objects" : borrowed;
}

// The record comes last: a copy without one was never shown to a sandbox.
Result<GitCopy> GitCopy::make(const HeldStore& store, const Path& place, GitMode mode,
                              const GitPlan& plan, const ShowSettings& settings) {
  GitCopyRecord record{.place = place,
                       .mode = mode,
                       .writable = plan.writable,
                       .lifted = mode == GitMode::live ? plan.lifted : std::vector<Path>(),
                       .has_roaming_secret = plan.has_roaming_secret,
                       .checkout = plan.checkout};
  auto directory = store.directory() / "git" / random_id(8);
  auto lock = lock_git_copy(directory, IfLocked::wait);
  if (!lock) return pass(lock);
  GitCopy copy(std::move(directory), std::move(*lock), std::move(record));
  auto done = Maker{copy, plan, settings, CoveredFiles(store)}.copy_directory(place);
  if (done) done = write_record(copy.directory_ / "record.json", copy.record_);
  if (done) return copy;
  copy.remove();
  return pass(done);
}

Result<std::vector<GitCopy>> GitCopy::unused(const HeldStore& store,
                                             std::optional<GitMode> awaited) {
  std::vector<GitCopy> copies;
  for (const auto& name : names_at(store.directory() / "git")) {
    if (name.ends_with(".lock")) continue;
    auto directory = store.directory() / "git" / name;
    const auto file = directory / "record.json";
    const bool waits =
        awaited && read_record<GitCopyRecord>(file).value_or(GitCopyRecord()).mode == awaited;
    auto lock = lock_git_copy(directory, waits ? IfLocked::wait : IfLocked::give_up);
    if (!lock) return pass(lock);
    if (!*lock) continue;
    if (is_missing(file)) {
      GitCopy(std::move(directory), std::move(*lock), {}).remove();
      continue;
    }
    auto record = read_record<GitCopyRecord>(file);
    if (!record) return pass(record);
    copies.push_back(GitCopy(std::move(directory), std::move(*lock), std::move(*record)));
  }
  return copies;
}

// No repository may be made in or around another's directory, whose files it could then write.
void GitCopy::find_modules(const Path& place, int room,
                           std::vector<CopiedRepository>& found) const {
  for (const auto& name : names_at(inside(place))) {
    const auto module = place / name;
    if (room == 0 || look_at(inside(module)).type != EntryType::directory) continue;
    const bool is_vacant = std::ranges::all_of(names_at(module), [](const std::string& held) {
      return held == "hooks" || is_git_settings_name(held);
    });
    if (has_git_head(module) || (has_git_head(inside(module)) && is_vacant)) {
      add_repository(module, room - 1, found);
    } else {
      find_modules(module, room - 1, found);
    }
  }
}

void GitCopy::add_repository(const Path& place, int room,
                             std::vector<CopiedRepository>& found) const {
  if (const auto directory = open_directory(inside(place))) directory->unlock();
  CopiedRepository repository{place, {place}};
  for (const auto& name : names_at(inside(place / "worktrees"))) {
    auto worktree = place / "worktrees" / name;
    if (!names_at(inside(worktree)).empty()) repository.worktrees.push_back(std::move(worktree));
  }
  for (const auto& worktree : repository.worktrees) find_modules(worktree / "modules", room, found);
  found.push_back(std::move(repository));
}

std::vector<CopiedRepository> GitCopy::repositories() const {
  constexpr int deepest = 40;
  std::vector<CopiedRepository> found;
  add_repository(record_.place, deepest, found);
  return found;
}

void GitCopy::remove() const {
  ::unlink((directory_ / "record.json").c_str());
  if (const auto parent = open_directory(directory_.parent_path())) {
    remove_tree(*parent, directory_.filename());
  }
  ::unlink((directory_.native() + ".lock").c_str());
}

}  // namespace postern::view

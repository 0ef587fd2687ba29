#include "sandbox-glue/git/files.hpp"

#include <fcntl.h>

#include <array>
#include <climits>

#include "proxy/core/lists.hpp"
#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {
namespace {

bool is_judged(const GitPlace& place) {
  return place.role == GitRole::config || place.role == GitRole::index ||
         place.role == GitRole::text;
}

}  // namespace

mode_t allowed_mode(mode_t mode, bool is_directory) {
  return is_directory ? (mode & 02775U) | S_IRWXU : (mode & 0775U) | S_IRUSR;
}

GitPlace GitFiles::place_of(std::string_view path, bool is_directory) const {
  auto place = territory_.place_of(path, is_directory);
  if (place.role == GitRole::held && territory_.is_lifted(path)) place.role = GitRole::data;
  return place;
}

GitPlace GitFiles::place_of(std::string_view path) const {
  const auto present = territory_.host(path).status(path);
  return place_of(path, present && S_ISDIR(present->st_mode));
}

std::optional<std::string_view> GitFiles::made_up_text(std::string_view path,
                                                       const GitPlace& place) const {
  if (territory_.is_hidden(path)) return "";
  if (place.name != "locked" || !territory_.about(place).looks_locked) return std::nullopt;
  return "it was made outside this sandbox\n";
}

// A held copy was masked when it was made.
Masking GitFiles::masking_at(std::string_view path, const GitPlace& place) const {
  const bool is_copy = place.role == GitRole::held && held_.source_of(path) == &territory_.inside();
  return is_copy ? std::nullopt : masking_of(place);
}

Answer<UniqueFd> GitFiles::open_to_read(std::string_view path, int flags) {
  const Subtree& host = territory_.host(path);
  if (territory_.is_hidden(parent_of(path))) return refuse(ENOENT);
  const auto present = host.status(path);
  const bool is_file = present && S_ISREG(present->st_mode);
  const auto place = place_of(path, present && S_ISDIR(present->st_mode));
  if (const auto text = made_up_text(path, place); text && (is_file || !text->empty())) {
    return judged_.show_text(path, *text, {.st_mode = 0444});
  }
  if (place.role == GitRole::held) {
    auto source = held_.source_of(path);
    if (!source) return pass(source);
    return (*source)->open(path, flags);
  }
  if (!present) return refuse(present.error());
  if (is_judged(place) && is_file) return judged_.show(path, place);
  if (place.role == GitRole::lock && flags != O_PATH) return locks_.open(path, flags, 0);
  return host.open(path, flags);
}

Answer<FileStatus> GitFiles::status(std::string_view path) {
  auto file = open_to_read(path, O_PATH);
  if (!file) return pass(file);
  return status_of(file->get());
}

Answer<std::string> GitFiles::read_link(std::string_view path) {
  auto link = open_to_read(path, O_PATH);
  if (!link) return pass(link);
  std::array<char, PATH_MAX + 1> target{};
  if (::readlinkat(link->get(), "", target.data(), PATH_MAX) < 0) return refuse();
  return target.data();
}

std::vector<Listed> GitFiles::list(std::string_view path) {
  if (territory_.is_hidden(path)) return {};
  auto entries = territory_.host(path).list(path);
  auto copies = territory_.inside().list(path);
  if (copies.empty() && !territory_.base().status(path)) return entries;
  const auto is_in = [&](const Listed& entry, const Subtree* tree) {
    const auto child = fmt::format("{}/{}", path, entry.name);
    if (place_of(child).role != GitRole::held) return tree != &territory_.inside();
    return held_.source_of(child) == tree;
  };
  std::erase_if(entries, [&](const auto& each) { return !is_in(each, &territory_.host(path)); });
  for (auto& copy : copies) {
    // The store has the directories above what it holds, whether or not the host still has them.
    const auto child = fmt::format("{}/{}", path, copy.name);
    if (is_in(copy, &territory_.inside()) && status(child)) entries.push_back(std::move(copy));
  }
  return entries;
}

Answer<> GitFiles::may_change(std::string_view path, const GitPlace& place) const {
  if (place.role == GitRole::read_only || made_up_text(path, place)) return refuse(EROFS);
  if (place.role == GitRole::held) return {};
  if (territory_.about(place).standing == Standing::foreign) {
    // `git gc` locks the HEAD of each worktree to trim its logs.
    const auto& name = place.name;
    const bool is_upkeep =
        name == "HEAD.lock" || name.starts_with("logs/") || name.starts_with("reftable/");
    const bool is_linked = parent_of(place.git_directory).ends_with("/worktrees");
    const bool is_of_checkout = (is_judged(place) && name != "config") ||
                                name.starts_with("rebase-") || name.starts_with("sequencer");
    if (!is_upkeep && (is_linked || is_of_checkout)) return refuse(EROFS);
  }
  // The user's own link stays, so nothing here is ever written through one.
  const auto present = territory_.host(path).status(path);
  if (present && S_ISLNK(present->st_mode) && !territory_.is_lifted(path)) return refuse(EPERM);
  return {};
}

Answer<> GitFiles::may_remove(std::string_view path, const GitPlace& place) const {
  constexpr auto essentials = std::to_array<std::string_view>(
      {"HEAD", "commondir", "config", "config.worktree", "gitdir", "objects", "refs"});
  if (is_among(essentials, place.name) && place.role != GitRole::held &&
      territory_.about(place).standing != Standing::free &&
      // A linked worktree's own refs are no part of what makes it one.
      !(place.name == "refs" && parent_of(place.git_directory).ends_with("/worktrees"))) {
    return refuse(EPERM);
  }
  if (place.role == GitRole::lock && !locks_.owns(path)) return refuse(EPERM);
  return may_change(path, place);
}

Answer<const Subtree*> GitFiles::tree_to_change(std::string_view path, const GitPlace& place) {
  if (auto allowed = may_change(path, place); !allowed) return pass(allowed);
  if (place.role == GitRole::data) return &territory_.host(path);
  if (place.role != GitRole::held) return refuse(EPERM);
  if (auto taken = held_.take_over(path); !taken) return pass(taken);
  return &territory_.inside();
}

Answer<GitFiles::Opened> GitFiles::open_draft(std::string_view path, const GitPlace& place,
                                              int flags, mode_t mode) {
  const auto before = judged_.show(path, place);
  if (!before && (before.error() != ENOENT || (flags & O_CREAT) == 0)) {
    return refuse(before.error());
  }
  if (before && (flags & O_EXCL) != 0) return refuse(EEXIST);
  auto draft = memory_file("");
  if (!draft) return refuse(EIO);
  if (before && (flags & O_TRUNC) == 0) {
    if (auto copied = copy_content(before->get(), draft->get()); !copied) return pass(copied);
  }
  if (before) mode = status_of(before->get()).value_or(FileStatus()).st_mode;
  ::fchmod(draft->get(), allowed_mode(mode, false));
  ::fcntl(draft->get(), F_SETFL, flags & O_APPEND);
  return Opened{std::move(*draft), true};
}

Answer<GitFiles::Opened> GitFiles::open(std::string_view path, int flags, mode_t mode) {
  const auto place = place_of(path, false);
  auto masking = masking_at(path, place);
  const auto as_opened = [&masking](Answer<UniqueFd> file) -> Answer<Opened> {
    if (!file) return pass(file);
    return Opened{.file = std::move(*file), .masking = masking};
  };
  flags &= O_ACCMODE | O_APPEND | O_CREAT | O_EXCL | O_TRUNC;
  if (flags == O_RDONLY) return as_opened(open_to_read(path, flags));
  // The kernel may read through a handle that is for writing.
  if ((flags & O_ACCMODE) != O_RDONLY) flags = (flags & ~O_ACCMODE) | O_RDWR;
  mode = allowed_mode(mode, false);
  if (is_judged(place) || place.role == GitRole::lock) {
    if (auto allowed = may_change(path, place); !allowed) return pass(allowed);
    if (is_judged(place)) return open_draft(path, place, flags, mode);
    return as_opened(locks_.open(path, flags, mode));
  }
  auto tree = tree_to_change(path, place);
  if (!tree) return pass(tree);
  if (place.role == GitRole::held) masking.reset();
  // A write next to a secret could make it look like none.
  if (masking) flags |= O_APPEND;
  // A local clone shares the files of its objects with another repository.
  if ((flags & O_EXCL) == 0 && place.name.contains("objects/") &&
      (*tree)->status(path).value_or(FileStatus()).st_nlink > 1) {
    return refuse(EPERM);
  }
  return as_opened((*tree)->open(path, flags, mode));
}

Answer<> GitFiles::land(std::string_view path, int draft) {
  const auto place = place_of(path, false);
  if (!is_judged(place)) return refuse(EPERM);
  if (auto allowed = may_change(path, place); !allowed) return allowed;
  return judged_.land(path, place, draft);
}

Answer<> GitFiles::make_directory(std::string_view path, mode_t mode) {
  if (status(path)) return refuse(EEXIST);
  const auto place = place_of(path, true);
  auto tree = tree_to_change(path, place);
  if (!tree) return pass(tree);
  if (auto made = (*tree)->make_directory(path, allowed_mode(mode, true)); !made) return made;
  if (place.name.empty() && parent_of(path).ends_with("/worktrees")) {
    territory_.adopt_worktree(path);
  }
  return {};
}

Answer<> GitFiles::make_link(std::string_view path, const char* target) {
  const auto place = place_of(path, false);
  if (place.role != GitRole::held && !territory_.is_lifted(path)) return refuse(EPERM);
  auto tree = tree_to_change(path, place);
  if (!tree) return pass(tree);
  auto slot = (*tree)->slot(path);
  if (!slot) return pass(slot);
  return answer_of(::symlinkat(target, slot->directory.get(), slot->name.c_str()));
}

Answer<> GitFiles::remove(std::string_view path, bool is_directory) {
  const auto place = place_of(path);
  if (auto allowed = may_remove(path, place); !allowed) return allowed;
  if (is_directory && !list(path).empty()) return refuse(ENOTEMPTY);
  if (place.role == GitRole::held) return held_.remove(path, is_directory);
  if (place.role == GitRole::lock) return locks_.remove(path);
  if (is_judged(place)) return judged_.remove(path);
  if (auto removed = territory_.host(path).remove(path, is_directory); !removed) return removed;
  if (is_directory) {
    std::ignore = territory_.base().remove(path, true);
    std::ignore = territory_.inside().remove(path, true);
    territory_.forget_worktree(path);
  }
  return {};
}

Answer<> GitFiles::move_by_copy(std::string_view from, std::string_view to) {
  auto found = status(from);
  if (!found) return pass(found);
  // `mv` then does it by other means, each of which is judged.
  if (!S_ISREG(found->st_mode)) return refuse(EXDEV);
  auto source = open(from, O_RDONLY);
  if (!source) return pass(source);
  auto copy = open(to, O_WRONLY | O_CREAT | O_TRUNC, found->st_mode);
  if (!copy) return pass(copy);
  auto done = copy_content(source->file.get(), copy->file.get(), source->masking);
  ::fchmod(copy->file.get(), allowed_mode(found->st_mode, false));
  if (done && copy->is_draft) done = land(to, copy->file.get());
  return done ? remove(from, false) : done;
}

Answer<bool> GitFiles::rename(std::string_view from, std::string_view to) {
  const auto source = place_of(from);
  const auto target = place_of(to, false);
  auto found = status(from);
  if (!found) return pass(found);
  // What a directory holds would get other roles, unread.
  if (S_ISDIR(found->st_mode) || &territory_.host(from) != &territory_.host(to)) {
    return refuse(EXDEV);
  }
  auto done = may_remove(from, source);
  if (done) done = may_change(to, target);
  if (!done) return pass(done);

  if (source.role == GitRole::lock && target.role == GitRole::lock) {
    done = locks_.rename(from, to);
  } else if (source.role == GitRole::lock && is_judged(target)) {
    auto file = locks_.open(from, O_RDONLY, 0);
    if (!file) return pass(file);
    done = judged_.land(to, target, file->get(), from);
    if (done) return true;
  } else if (source.role == target.role && !is_judged(source) && S_ISREG(found->st_mode) &&
             (source.role == GitRole::held || masking_of(source) == masking_of(target))) {
    auto tree = tree_to_change(from, source);
    if (tree) tree = tree_to_change(to, target);
    if (!tree) return pass(tree);
    done = (*tree)->rename(from, to);
  } else {
    done = move_by_copy(from, to);
  }
  if (!done) return pass(done);
  return false;
}

Answer<> GitFiles::set_mode(std::string_view path, mode_t mode) {
  auto place = place_of(path);
  if (place.role == GitRole::lock && !locks_.owns(path)) return refuse(EPERM);
  const bool is_shared_whole = is_judged(place);
  if (auto allowed = may_change(path, place); !allowed) return allowed;
  if (is_shared_whole || place.role == GitRole::lock) place.role = GitRole::data;
  auto tree = tree_to_change(path, place);
  if (!tree) return pass(tree);
  auto file = (*tree)->open(path, O_RDONLY);
  if (!file) return pass(file);
  auto before = status_of(file->get());
  if (!before) return pass(before);
  // `git init` tries this one bit on the config. The others decide who can read its secrets.
  if (is_shared_whole) mode = (before->st_mode & ~mode_t{S_IXUSR}) | (mode & S_IXUSR);
  return answer_of(::fchmod(file->get(), allowed_mode(mode, S_ISDIR(before->st_mode))));
}

Answer<> GitFiles::set_times(std::string_view path, const timespec* times) {
  const auto place = place_of(path);
  if (place.role != GitRole::data && place.role != GitRole::held) return {};
  auto tree = tree_to_change(path, place);
  if (!tree) return pass(tree);
  auto file = (*tree)->open(path, O_PATH);
  if (!file) return pass(file);
  return answer_of(::utimensat(file->get(), "", times, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
}

}  // namespace postern::view

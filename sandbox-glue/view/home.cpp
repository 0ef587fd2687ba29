#include "sandbox-glue/view/home.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "proxy/core/files.hpp"
#include "sandbox-glue/changes/lock.hpp"
#include "sandbox-glue/project/sharing.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {
namespace {

// It lies beside the home, where no sandbox can touch it.
Path home_lock_of(const Path& home) {
  return home.native() + ".lock";
}

// Go's module cache, for one, is made of read-only directories.
void unlock_home_tree(const Directory& directory) {
  directory.unlock();
  for (const auto& entry : list(directory.handle())) {
    if (entry.type != EntryType::directory) continue;
    if (const auto child = directory.child(entry.name)) unlock_home_tree(*child);
  }
}

bool ensure_home_entry(const Directory& parent, const std::string& name, const Entry& wanted) {
  const auto fits = [&] {
    return wanted.type == EntryType::link ? parent.read(name).same_as(wanted)
                                          : parent.type_of(name) == wanted.type;
  };
  parent.unlock();
  if (fits()) return true;
  if (parent.type_of(name) != EntryType::missing) parent.set_aside(name);
  // Neither replaces what another sandbox that starts now has just made and mounted on.
  if (wanted.type == EntryType::file) {
    const UniqueFd made(
        ::openat(parent.descriptor(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  } else {
    parent.put(name, wanted);
  }
  return fits();
}

std::optional<Directory> open_home_parent(const Path& root, const Path& relative) {
  const Entry folder{.type = EntryType::directory};
  auto directory = Directory::open(root);
  for (const auto& part : relative.parent_path()) {
    if (!directory || !ensure_home_entry(*directory, part, folder)) return std::nullopt;
    directory = directory->child(part);
  }
  return directory;
}

// The mounts that lie directly on the private home, and not on another mount within it.
std::vector<Path> places_on_home(const Mounts& mounts, const Path& home) {
  std::vector<Path> places;
  for (const auto& [place, mount] : mounts.table()) {
    const bool is_nested = !places.empty() && contains(places.back(), place);
    if (contains(home, place) && mount.kind != MountKind::private_home && !is_nested) {
      places.push_back(place);
    }
  }
  return places;
}

}  // namespace

Path private_home_path(const Path& state_directory, const Path& project) {
  return state_directory / "homes" / "v1" / state_name_of(project);
}

Result<UniqueFd> claim_home(const Path& home) {
  return take_lock(home_lock_of(home), IfLocked::give_up);
}

Result<> delete_home(const Path& home) {
  if (const auto directory = Directory::open(home)) unlock_home_tree(*directory);
  std::error_code error;
  std::filesystem::remove_all(home, error);
  if (error) return fail("cannot delete {}: {}", home.native(), error.message());
  return {};
}

Result<PrivateHome> PrivateHome::open(Path path) {
  if (auto made = make_private_directory(path.parent_path()); !made) return pass(made);
  UniqueFd lock(::open(home_lock_of(path).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock || ::flock(lock.get(), LOCK_SH) != 0)
    return fail_errno("cannot lock {}", path.native());
  if (auto made = make_private_directory(path); !made) return pass(made);
  if (const auto directory = Directory::open(path)) directory->unlock();
  return PrivateHome(std::move(path), std::move(lock));
}

Result<> PrivateHome::make_mount_points(const Mounts& mounts, const Path& home) const {
  for (const auto& place : places_on_home(mounts, home)) {
    const auto& mount = mounts.table().at(place);
    Entry wanted{.type = EntryType::file};
    if (mount.kind == MountKind::link) {
      wanted = {.type = EntryType::link, .content = mount.text};
    } else if (mount.kind == MountKind::scratch ||
               (mount.kind != MountKind::file && is_folder(place))) {
      wanted.type = EntryType::directory;
    }
    const auto parent = open_home_parent(path_, place.lexically_relative(home));
    if (!parent || !ensure_home_entry(*parent, place.filename(), wanted)) {
      return fail("cannot make room for {} in the private home; `postern home reset` empties it",
                  shown(place));
    }
  }
  return {};
}

void PrivateHome::remove_mount_points(const Mounts& mounts, const Path& home) const {
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) return;
  const Entry empty{.type = EntryType::file};
  for (const auto& place : places_on_home(mounts, home)) {
    const auto parent = open_home_parent(path_, place.lexically_relative(home));
    if (parent && parent->read(place.filename()).same_as(empty)) {
      ::unlinkat(parent->descriptor(), place.filename().c_str(), 0);
    }
  }
  ::flock(lock_.get(), LOCK_UN);
}

}  // namespace postern::view

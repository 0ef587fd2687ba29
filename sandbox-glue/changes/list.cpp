#include "sandbox-glue/changes/list.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sandbox-glue/changes/tree.hpp"

namespace postern::view {
namespace {

using HeldSide = std::optional<Directory>;

EntryType held_type(const HeldSide& side, const std::string& name) {
  return side ? side->type_of(name) : EntryType::missing;
}

HeldSide held_child(const HeldSide& side, const std::string& name) {
  auto child = side ? side->child(name) : std::nullopt;
  if (child) child->unlock_for(R_OK | X_OK);
  return child;
}

bool is_held_program(const Directory& directory, const std::string& name) {
  struct stat status{};
  return ::fstatat(directory.descriptor(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR) != 0;
}

void list_held(const HeldSide& base, const HeldSide& inside, const Path& above, int room,
               std::vector<Change>& changes) {
  const auto is_leaf = [](EntryType type) {
    return type == EntryType::file || type == EntryType::link;
  };
  for (const auto& name : names_in({&base, &inside})) {
    const auto before = held_type(base, name);
    const auto now = held_type(inside, name);
    if (is_leaf(before) && !is_leaf(now)) {
      changes.push_back({above / name, ChangeKind::deleted, before});
    }
    if (before == EntryType::directory || now == EntryType::directory) {
      if (room > 0) {
        list_held(held_child(base, name), held_child(inside, name), above / name, room - 1,
                  changes);
      } else {
        changes.push_back({above / name, ChangeKind::added, EntryType::other});
      }
    }
    if (inside && is_leaf(now) && !(base && same_tree(*base, *inside, name))) {
      changes.push_back({above / name, is_leaf(before) ? ChangeKind::modified : ChangeKind::added,
                         now, is_held_program(*inside, name)});
    }
  }
}

}  // namespace

std::vector<Change> list_changes(const HeldStore& store) {
  constexpr int deepest = 200;
  std::vector<Change> changes;
  list_held(Directory::open(store.path_of(HeldStore::Tree::base, "/")),
            Directory::open(store.path_of(HeldStore::Tree::inside, "/")), "/", deepest, changes);
  return changes;
}

}  // namespace postern::view

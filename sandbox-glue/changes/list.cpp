#include "sandbox-glue/changes/list.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sandbox-glue/changes/content.hpp"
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

void list_held(const HeldSide& base, const HeldSide& inside, const Path& place, int room,
               std::vector<Change>& changes) {
  const auto is_leaf = [](EntryType type) {
    return type == EntryType::file || type == EntryType::link;
  };
  const std::string name = place.has_filename() ? place.filename() : ".";
  const auto before = held_type(base, name);
  const auto now = held_type(inside, name);
  if (is_leaf(before) && !is_leaf(now)) changes.push_back({place, ChangeKind::deleted, before});
  if (room == 0) {
    changes.push_back({place, ChangeKind::added, EntryType::other});
  } else if (before == EntryType::directory || now == EntryType::directory) {
    const auto one = held_child(base, name);
    const auto other = held_child(inside, name);
    for (const auto& child : names_in({&one, &other})) {
      list_held(one, other, place / child, room - 1, changes);
    }
  }
  if (inside && is_leaf(now) && !(base && same_tree(*base, *inside, name))) {
    changes.push_back({place, is_leaf(before) ? ChangeKind::modified : ChangeKind::added, now,
                       is_held_program(*inside, name)});
  }
}

}  // namespace

std::vector<Change> list_differences(const Path& base, const Path& inside, const Path& place) {
  constexpr int deepest = 200;
  const auto above = place.parent_path().relative_path();
  std::vector<Change> changes;
  list_held(open_directory(base / above), open_directory(inside / above), place, deepest, changes);
  return changes;
}

std::vector<Change> list_changes(const HeldStore& store) {
  return list_differences(store.path_of(HeldStore::Tree::base, "/"),
                          store.path_of(HeldStore::Tree::inside, "/"), "/");
}

}  // namespace postern::view

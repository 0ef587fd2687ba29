#include "sandbox-glue/review/upper.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "sandbox-glue/changes/content.hpp"
#include "sandbox-glue/changes/tree.hpp"

namespace postern::view {
namespace {

constexpr int deepest_upper = 190;
constexpr const char* opaque_attribute = "user.overlay.opaque";

bool is_opaque(const Directory& directory) {
  char value = 0;
  return ::getxattr(directory.handle().c_str(), opaque_attribute, &value, 1) == 1 && value == 'y';
}

// Sockets and pipes are not brought over.
bool stands_for_nothing(EntryType type) {
  return type != EntryType::file && type != EntryType::link && type != EntryType::directory;
}

std::optional<Directory> open_upper(const Path& path) {
  auto directory = open_directory(path);
  if (directory) directory->unlock();
  return directory;
}

// An owner always keeps the right to enter and write a directory.
bool same_directory_mode(const Content& one, const Content& other) {
  return (one.mode | S_IRWXU) == (other.mode | S_IRWXU);
}

bool same_leaf(const Path& kept, const Content& kept_look, const Path& place, const Content& host) {
  return kept_look.type == host.type && kept_look.size == host.size &&
         kept_look.mode == host.mode && read_kept_content(kept).same_as(read_content(place));
}

void collect_deleted(const Path& place, EntryType type, std::vector<Change>& changes) {
  changes.push_back({place, ChangeKind::deleted, type});
  if (type != EntryType::directory) return;
  const auto directory = open_directory(place);
  for (const auto& name : names_in({&directory})) {
    collect_deleted(place / name, look_at(place / name).type, changes);
  }
}

}  // namespace

void UpperLayer::collect(const Path& place, bool hides_host, int room,
                         std::vector<Change>& changes) const {
  const auto kept = look_at(path_of(place));
  if (kept.type == EntryType::missing && !hides_host) return;
  auto host = look_at(place);
  const bool is_directory = kept.type == EntryType::directory;
  if (host.type != EntryType::missing &&
      (stands_for_nothing(kept.type) || is_directory != (host.type == EntryType::directory))) {
    collect_deleted(place, host.type, changes);
    host = {};
  }
  if (stands_for_nothing(kept.type)) return;
  if (host.type == EntryType::missing) {
    changes.push_back({place, ChangeKind::added, kept.type, kept.is_executable()});
  } else if (is_directory ? !same_directory_mode(kept, host)
                          : !same_leaf(path_of(place), kept, place, host)) {
    changes.push_back({place, ChangeKind::modified, kept.type, kept.is_executable()});
  }
  if (!is_directory) return;
  if (room == 0) {
    changes.push_back({place / "...", ChangeKind::added, EntryType::other});
    return;
  }
  std::set<std::string> names;
  if (const auto upper = open_upper(path_of(place))) {
    hides_host = hides_host || is_opaque(*upper);
    const auto lower = hides_host ? open_directory(place) : std::nullopt;
    names = names_in({&upper, &lower});
  }
  for (const auto& name : names) collect(place / name, hides_host, room - 1, changes);
}

std::vector<Change> UpperLayer::changes(const Path& root) const {
  std::vector<Change> found;
  collect(root, false, deepest_upper, found);
  return found;
}

Result<> UpperLayer::make_root(const Path& root) const {
  if (open_upper(path_of(root))) return {};
  if (root.has_relative_path()) {
    if (auto made = make_root(root.parent_path()); !made) return made;
  }
  if (look_at(path_of(root)).type != EntryType::missing) {
    return fail("the pending review has deleted {}; apply or discard that first", shown(root));
  }
  return put_content(path_of(root), {.type = EntryType::directory, .mode = look_at(root).mode});
}

// The mark goes last, so a crash leaves the same meaning.
Result<> UpperLayer::spell_out(const Path& place) const {
  const auto failed = [&] { return fail_errno("cannot write {}", shown(path_of(place))); };
  const auto upper = open_upper(path_of(place));
  if (!upper) return failed();
  const auto lower = open_directory(place);
  for (const auto& name : names_in({&lower})) {
    if (const auto child = upper->child(name)) {
      child->unlock();
      if (::setxattr(child->handle().c_str(), opaque_attribute, "y", 1, 0) != 0) return failed();
    } else if (::mknodat(upper->descriptor(), name.c_str(), S_IFCHR, 0) != 0 && errno != EEXIST) {
      return failed();
    }
  }
  if (::removexattr(upper->handle().c_str(), opaque_attribute) != 0 && errno != ENODATA) {
    return failed();
  }
  return {};
}

Result<> UpperLayer::simplify_directory(const Path& place, int room) const {
  const auto upper = open_upper(path_of(place));
  if (!upper || room == 0) return {};
  if (is_opaque(*upper)) {
    if (auto spelled = spell_out(place); !spelled) return spelled;
  }
  const auto lower = open_directory(place);
  for (const auto& [name, type] : list(upper->handle())) {
    if (type == EntryType::directory) {
      if (auto done = simplify_directory(place / name, room - 1); !done) return done;
    }
    if (!lower || lower->type_of(name) == EntryType::missing) {
      if (stands_for_nothing(type)) ::unlinkat(upper->descriptor(), name.c_str(), 0);
      continue;
    }
    const auto kept = look_at(path_of(place / name));
    const auto host = look_at(place / name);
    if (type == EntryType::directory) {
      // It fails unless nothing is left in it.
      if (host.type == type && same_directory_mode(kept, host)) {
        ::unlinkat(upper->descriptor(), name.c_str(), AT_REMOVEDIR);
      }
    } else if (same_leaf(path_of(place / name), kept, place / name, host)) {
      ::unlinkat(upper->descriptor(), name.c_str(), 0);
    }
  }
  return {};
}

Result<> UpperLayer::simplify(const Path& root) const {
  return simplify_directory(root, deepest_upper);
}

Result<> UpperLayer::drop(const Path& root, const Path& place) const {
  Path above = root;
  for (const auto& part : place.parent_path().lexically_relative(root)) {
    if (place == root || part == ".") break;
    above /= part;
    const auto type = look_at(path_of(above)).type;
    if (type == EntryType::missing) return {};
    if (type == EntryType::directory) continue;
    if (!stands_for_nothing(type)) {
      return fail("{} has become a file; discard that too", shown(above));
    }
    auto done = put_content(path_of(above), {});
    if (done) done = make_root(above);
    if (done) done = spell_out(above);
    if (!done) return done;
  }
  const auto parent = open_upper(path_of(place).parent_path());
  if (parent && !remove_tree(*parent, place.filename())) {
    return fail_errno("cannot delete {}", shown(path_of(place)));
  }
  return {};
}

}  // namespace postern::view

#include "sandbox-glue/workspace/mount_points.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include "sandbox-glue/workspace/path_list.hpp"

namespace postern::view {
namespace {

bool remove_if_empty(const Path& place) {
  const auto parent = Directory::open(place.parent_path());
  if (!parent || parent->location() != place.parent_path()) return false;
  const std::string name = place.filename();
  const bool is_empty_file = parent->read(name).same_as({.type = EntryType::file});
  return ::unlinkat(parent->descriptor(), name.c_str(), is_empty_file ? 0 : AT_REMOVEDIR) == 0;
}

}  // namespace

Result<> MountPoints::begin_use() {
  if (auto made = make_private_directory(held_.directory()); !made) return made;
  lock_.reset(::open(list().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock_ || ::flock(lock_.get(), LOCK_SH) != 0) {
    return fail_errno("cannot lock {}", list().native());
  }
  return {};
}

Result<> MountPoints::make(const Directory& parent, const Path& place, EntryType type) {
  if (auto listed = adopt(place); !listed) return listed;
  const std::string name = place.filename();
  const int made = type == EntryType::directory
                       ? ::mkdirat(parent.descriptor(), name.c_str(), 0777)
                       : ::mknodat(parent.descriptor(), name.c_str(), S_IFREG | 0666, 0);
  if (made != 0 && errno != EEXIST) return fail_errno("cannot make {}", shown(place));
  return {};
}

Result<> MountPoints::adopt(const Path& place) const {
  return append_entry(list(), place);
}

bool MountPoints::has(const Path& place) const {
  return read_entries(list()).contains(place);
}

void MountPoints::remove_unless_in_use() const {
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) return;
  const auto places = read_entries(list());
  // What lies in a directory sorts after it.
  for (auto place = places.rbegin(); place != places.rend(); ++place) {
    if (remove_if_empty(*place)) remove_if_empty(held_.path_of(HeldStore::Tree::base, *place));
  }
  std::ignore = ::ftruncate(lock_.get(), 0);
  ::flock(lock_.get(), LOCK_UN);
}

}  // namespace postern::view

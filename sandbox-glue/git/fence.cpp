#include "sandbox-glue/git/fence.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace postern::view {

Fence::Fence(const Path& checkout, const std::vector<Path>& writable) {
  if (checkout.empty()) return;
  top_ = checkout.native() + '/';
  for (const auto& place : writable) {
    if (contains(checkout, place)) writable_.insert(place.lexically_relative(checkout));
  }
}

bool Fence::surrounds(const IndexItem& item) const {
  return stands() && !item.is_gitlink && !is_within(writable_, item.path);
}

bool Fence::is_edited(const IndexItem& item) const {
  struct stat status{};
  const auto place = top_ + std::string(item.path);
  // One that git has never seen is one that it could not make, and `commit -a` must not remove it.
  if (::fstatat(AT_FDCWD, place.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    return item.seen.modified != 0;
  }
  const auto cut = [](auto number) { return static_cast<std::uint32_t>(number); };
  return item.seen != IndexStamp{cut(status.st_mtim.tv_sec), cut(status.st_mtim.tv_nsec),
                                 cut(status.st_size),
                                 S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR) != 0};
}

}  // namespace postern::view

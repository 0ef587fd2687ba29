#include "sandbox-glue/review/stale_names.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "sandbox-glue/changes/content.hpp"

namespace postern::view {

bool is_absent(const Path& place) {
  return look_at(place).type == EntryType::missing;
}

// A reconfiguration that changes nothing still empties the cache.
void refresh_overlay_at(const Path& place) {
  // The kernel's, which the C library's headers may predate.
  constexpr unsigned pick_this_descriptor = 0x1U | 0x8U;
  constexpr unsigned reconfigure = 7;
  for (Path above = place.parent_path(); above.has_relative_path(); above = above.parent_path()) {
    const auto directory = open_directory(above);
    if (!directory) continue;
    struct statfs kind{};
    if (::fstatfs(directory->descriptor(), &kind) != 0 || kind.f_type != OVERLAYFS_SUPER_MAGIC) {
      return;
    }
    const UniqueFd context(
        static_cast<int>(::syscall(SYS_fspick, directory->descriptor(), "", pick_this_descriptor)));
    if (context && ::syscall(SYS_fsconfig, context.get(), reconfigure, nullptr, nullptr, 0) == 0) {
      return;
    }
  }
}

}  // namespace postern::view

#include "sandbox-glue/view/anchor.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "sandbox-glue/view/stage.hpp"

namespace postern::view {
namespace {

Result<> copy_mounts(const Anchors& anchors, const Path& spare) {
  std::vector<std::pair<Path, UniqueFd>> trees;
  for (const auto& place : anchors.writable) {
    if (!is_folder(place) || (!trees.empty() && contains(trees.back().first, place))) continue;
    auto opened = open_place(place);
    if (!opened) return pass(opened);
    trees.emplace_back(place, std::move(*opened));
  }
  if (auto mounted = mount_place("tmpfs", spare, "mode=0700"); !mounted) return mounted;
  const Path no_file = spare / "file";
  const Path no_directory = spare / "directory";
  const auto copy_of = [&spare](const Path& place) {
    return spare / "copies" / place.relative_path();
  };
  if (::mknod(no_file.c_str(), S_IFREG, 0) != 0 || ::mkdir(no_directory.c_str(), 0700) != 0) {
    return fail_errno("cannot anchor the sandbox's mounts");
  }
  for (const auto& [place, tree] : trees) {
    std::error_code error;
    std::filesystem::create_directories(copy_of(place), error);
    if (auto bound = bind_place(tree, copy_of(place)); !bound) return bound;
  }
  // The deepest first, since each covers what lies below it.
  for (auto place = anchors.mount_points.rbegin(); place != anchors.mount_points.rend(); ++place) {
    const Path copy = copy_of(*place);
    if (auto bound = bind_place(is_folder(copy) ? no_directory : no_file, copy); !bound) {
      return bound;
    }
  }
  return {};
}

Result<UniqueFd> make_room_for_late_anchors(const Path& place) {
  ::mkdir(place.c_str(), 0700);
  if (auto bound = bind_place(place, place); !bound) return pass(bound);
  if (::mount(nullptr, place.c_str(), nullptr, MS_SHARED, nullptr) != 0) {
    return fail_errno("cannot anchor the sandbox's mounts");
  }
  return open_place(place);
}

}  // namespace

Result<AnchoredNamespace> make_anchored_namespace(const Anchors& anchors, const Path& spare) {
  if (::unshare(CLONE_NEWNS) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return fail_errno("cannot make a mount namespace");
  }
  UniqueFd made(::open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC));
  if (auto copied = copy_mounts(anchors, spare); !copied) return pass(copied);
  auto late = make_room_for_late_anchors(spare / "late");
  if (!late) return pass(late);
  // The copies become the root, and the old root goes on top of them.
  if (!made || ::chdir(spare.c_str()) != 0 || ::syscall(SYS_pivot_root, ".", ".") != 0) {
    return fail_errno("cannot anchor the sandbox's mounts");
  }
  return AnchoredNamespace{std::move(made), std::move(*late)};
}

}  // namespace postern::view

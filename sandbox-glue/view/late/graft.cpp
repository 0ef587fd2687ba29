#include "sandbox-glue/view/late/graft.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "sandbox-glue/git/mounting.hpp"

namespace postern::view {
namespace {

// The kernel's `mount_attr`, which the C library's headers may predate.
struct MountAttributes {
  std::uint64_t set = 0;
  std::uint64_t clear = 0;
  std::uint64_t propagation = 0;
  std::uint64_t user_namespace = 0;
};
constexpr unsigned read_only_attribute = 0x1;
constexpr unsigned no_suid_or_devices = 0x2 | 0x4;
constexpr unsigned with_mounts_below = 0x8000;

Result<> set_attributes(const UniqueFd& tree, MountAttributes attributes, unsigned flags) {
  if (::syscall(SYS_mount_setattr, tree.get(), "", AT_EMPTY_PATH | flags, &attributes,
                sizeof attributes) == 0) {
    return {};
  }
  return fail_errno("cannot set the flags of a mount, which needs Linux 5.12");
}

Result<> mount_row(const Path& place, MountKind kind, const UniqueFd& empty_file) {
  if (kind == MountKind::link) return {};
  if (kind == MountKind::writable) return bind_place(place, place);
  Result<> covered;
  if (kind == MountKind::masked) {
    covered =
        is_folder(place) ? mount_place("tmpfs", place, "mode=755") : bind_place(empty_file, place);
  } else if (kind != MountKind::read_only) {
    return fail("{} can be given only at the start", shown(place));
  }
  auto tree = covered ? clone_mounts(place) : pass(covered);
  if (!tree) return pass(tree);
  auto done = set_attributes(*tree, {.set = read_only_attribute}, with_mounts_below);
  return done ? attach_mounts(std::move(tree), place) : done;
}

Result<UniqueFd> open_entry(const UniqueFd& parent, const Path& name, bool is_directory) {
  UniqueFd entry(::openat(parent.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!entry || ::fstat(entry.get(), &status) != 0) return fail_errno("{}", shown(name));
  if (S_ISLNK(status.st_mode) || S_ISDIR(status.st_mode) != is_directory) {
    return fail("something else has the name {} there; remove it", shown(name));
  }
  return entry;
}

// It is made through a writable copy of the mount, which the sandbox never has.
void make_entry(const UniqueFd& parent, const Path& name, bool is_directory, bool is_in_scaffold) {
  const auto make = [&](const UniqueFd& directory) {
    return is_directory ? ::mkdirat(directory.get(), name.c_str(), 0755)
                        : ::mknodat(directory.get(), name.c_str(), S_IFREG | 0600, 0);
  };
  struct statfs kind{};
  if (make(parent) == 0 || errno != EROFS || !is_in_scaffold ||
      ::fstatfs(parent.get(), &kind) != 0 || kind.f_type != TMPFS_MAGIC) {
    return;
  }
  const auto copy = clone_mounts(parent);
  if (copy && set_attributes(*copy, {.clear = read_only_attribute}, 0)) make(*copy);
}

// The sandbox may have written the directories on the way, so no link is followed.
Result<UniqueFd> make_mount_point(const GraftSite& site, bool is_directory) {
  Result<UniqueFd> here = UniqueFd(::open("/", O_PATH | O_CLOEXEC));
  Path reached = "/";
  for (const auto& name : site.place.relative_path()) {
    reached /= name;
    const bool as_directory = is_directory || reached != site.place;
    make_entry(*here, name, as_directory, site.is_in_scaffold);
    here = open_entry(*here, name, as_directory);
    if (!here) return fail("cannot make room for it in the sandbox: {}", here.error().message);
  }
  return here;
}

Result<> graft_in_job(const Cutting& cutting, const GraftSite& site) {
  const bool is_directory = is_folder(site.place);
  if (::setns(site.user_namespace, CLONE_NEWUSER) != 0 ||
      ::setns(site.anchored.mount_namespace.get(), CLONE_NEWNS) != 0) {
    return fail_errno("cannot enter the sandbox's namespaces");
  }
  for (const UniqueFd& anchor : cutting.anchors) {
    const Path name = fmt::format("{}-{}", ::getpid(), anchor.get());
    make_entry(site.anchored.late_anchors, name, true, false);
    auto point = open_entry(site.anchored.late_anchors, name, true);
    if (auto moved = point ? move_mounts(anchor, *point) : pass(point); !moved) return moved;
  }
  if (::setns(site.sandbox_namespace, CLONE_NEWNS) != 0) {
    return fail_errno("cannot enter the sandbox's mount namespace");
  }
  auto point = make_mount_point(site, is_directory);
  return point ? move_mounts(cutting.tree, *point) : pass(point);
}

}  // namespace

Result<Cutting> take_cutting(const Stage& stage, const Mounts& mounts, const Path& place,
                             const Path& empty_file) {
  const bool is_writable = mounts.is_writable(place);
  std::vector<Path> sources{place};
  if (is_writable && is_folder(place)) sources = {place, place, ground_of_pins().parent_path()};
  auto trees = stage.run([&]() -> Result<std::vector<UniqueFd>> {
    // The stage itself must keep what is masked, such as the store.
    if (::unshare(CLONE_NEWNS) != 0 ||
        ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
      return fail_errno("cannot make a mount namespace");
    }
    auto empty = open_place(empty_file);
    if (!empty) return pass(empty);
    for (const auto& [below, mount] : mounts.table()) {
      if (below == place) continue;
      if (auto done = mount_row(below, mount.kind, *empty); !done) return pass(done);
    }
    std::vector<UniqueFd> made;
    made.reserve(sources.size());
    for (const auto& source : sources) {
      auto tree = clone_mounts(source);
      if (!tree) return pass(tree);
      made.push_back(std::move(*tree));
    }
    const unsigned flags = no_suid_or_devices | (is_writable ? 0 : read_only_attribute);
    auto done = set_attributes(made.front(), {.set = flags}, with_mounts_below);
    if (!done) return pass(done);
    return made;
  });
  if (!trees) return pass(trees);
  if (trees->size() != sources.size()) return fail("too many open files; raise `ulimit -n`");
  Cutting cutting{std::move(trees->front())};
  std::move(trees->begin() + 1, trees->end(), std::back_inserter(cutting.anchors));
  return cutting;
}

Result<> graft(const Cutting& cutting, const GraftSite& site) {
  auto job = NamespaceJob::start([&](const NamespaceJob::Finish& finish) {
    const auto done = graft_in_job(cutting, site);
    if (done) finish({});
    return done.error();
  });
  auto outcome = job ? (*job)->outcome() : pass(job);
  if (!outcome) return pass(outcome);
  return {};
}

}  // namespace postern::view

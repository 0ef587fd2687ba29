#include "sandbox-glue/view/stage.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

namespace postern::view {
namespace {

using Descriptors = std::vector<UniqueFd>;

// The kernel's, which the C library's headers may predate.
constexpr unsigned clone_whole_tree = 0x1U | 0x8000U | O_CLOEXEC;
constexpr unsigned move_between_descriptors = 0x4U | 0x40U;

Result<Descriptors> run_in_user_namespace(int user_namespace, const Stage::Work& work) {
  auto job = NamespaceJob::start([&](const NamespaceJob::Finish& finish) {
    if (::setns(user_namespace, CLONE_NEWUSER) != 0) {
      return fail_errno("cannot enter the sandbox's user namespace").error();
    }
    auto done = work();
    if (done) finish({.descriptors = std::move(*done)});
    return done.error();
  });
  if (!job) return pass(job);
  auto outcome = (*job)->outcome();
  if (!outcome) return pass(outcome);
  return std::move(outcome->descriptors);
}

Result<Descriptors> set_propagation(unsigned long kind) {
  if (::mount(nullptr, "/", nullptr, MS_REC | kind, nullptr) == 0) return Descriptors();
  return fail_errno("cannot prepare the sandbox's mounts");
}

std::string handle_of(const UniqueFd& place) {
  return fmt::format("/proc/self/fd/{}", place.get());
}

}  // namespace

Result<Stage> Stage::make(int user_namespace) {
  auto made = run_in_user_namespace(user_namespace, []() -> Result<Descriptors> {
    if (::unshare(CLONE_NEWNS) != 0) return fail_errno("cannot make a mount namespace");
    auto fds = set_propagation(MS_SLAVE);
    if (fds) fds->emplace_back(::open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC));
    return fds;
  });
  if (!made) return pass(made);
  if (made->empty()) return fail("too many open files; raise `ulimit -n`");
  return Stage(user_namespace, std::move(made->front()));
}

Result<Descriptors> Stage::run(const Work& work) const {
  return run_in_user_namespace(user_namespace_, [&]() -> Result<Descriptors> {
    if (::setns(mount_namespace_.get(), CLONE_NEWNS) == 0) return work();
    return fail_errno("cannot enter the sandbox's mount namespace");
  });
}

Result<AnchoredNamespace> Stage::share(const Path& sources, const Anchors& anchors) const {
  auto made = run([&]() -> Result<Descriptors> {
    auto fds = set_propagation(MS_SHARED);
    if (!fds) return fds;
    // Or else what is mounted on a bound file would land on its source too.
    if (auto bound = bind_place(sources, sources); !bound) return pass(bound);
    if (::mount(nullptr, sources.c_str(), nullptr, MS_PRIVATE, nullptr) != 0) {
      return fail_errno("cannot prepare the sandbox's mounts");
    }
    auto anchored = make_anchored_namespace(anchors, sources);
    if (!anchored) return pass(anchored);
    fds->push_back(std::move(anchored->mount_namespace));
    fds->push_back(std::move(anchored->late_anchors));
    return fds;
  });
  if (!made) return pass(made);
  if (made->size() != 2) return fail("too many open files; raise `ulimit -n`");
  return AnchoredNamespace{std::move(made->front()), std::move(made->back())};
}

Result<UniqueFd> open_place(const Path& place) {
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  UniqueFd fd(static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, place.c_str(), &how, sizeof how)));
  if (!fd) return fail_errno("cannot open {}", shown(place));
  return fd;
}

Result<> bind_place(const UniqueFd& source, const Path& place) {
  auto target = open_place(place);
  if (!target) return pass(target);
  if (::mount(handle_of(source).c_str(), handle_of(*target).c_str(), nullptr, MS_BIND | MS_REC,
              nullptr) != 0) {
    return fail_errno("cannot mount on {}", shown(place));
  }
  return {};
}

Result<> bind_place(const Path& source, const Path& place) {
  auto opened = open_place(source);
  if (!opened) return pass(opened);
  return bind_place(*opened, place);
}

Result<> bind_read_only(const Path& place) {
  if (auto bound = bind_place(place, place); !bound) return bound;
  auto mounted = open_place(place);
  if (!mounted) return pass(mounted);
  // These may be locked, and have the same bits in both calls.
  struct statvfs status{};
  ::fstatvfs(mounted->get(), &status);
  const auto kept = status.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
  if (::mount(nullptr, handle_of(*mounted).c_str(), nullptr,
              MS_REMOUNT | MS_BIND | MS_RDONLY | kept, nullptr) != 0) {
    return fail_errno("cannot make {} read-only", shown(place));
  }
  return {};
}

Result<> mount_place(const char* type, const Path& place, const std::string& options) {
  auto target = open_place(place);
  if (!target) return pass(target);
  if (::mount("postern", handle_of(*target).c_str(), type, MS_NOSUID | MS_NODEV, options.c_str()) !=
      0) {
    return fail_errno("cannot mount {} on {}", type, shown(place));
  }
  return {};
}

Result<UniqueFd> clone_mounts(const UniqueFd& place) {
  UniqueFd tree(static_cast<int>(
      ::syscall(SYS_open_tree, place.get(), "", clone_whole_tree | AT_EMPTY_PATH)));
  if (!tree) return fail_errno("cannot copy the mounts");
  return tree;
}

Result<UniqueFd> clone_mounts(const Path& place) {
  auto opened = open_place(place);
  if (!opened) return opened;
  auto tree = clone_mounts(*opened);
  if (!tree) return fail("{}: {}", shown(place), tree.error().message);
  return tree;
}

Result<> move_mounts(const UniqueFd& tree, const UniqueFd& target) {
  if (::syscall(SYS_move_mount, tree.get(), "", target.get(), "", move_between_descriptors) != 0) {
    return fail_errno("cannot mount");
  }
  return {};
}

Result<> attach_mounts(Result<UniqueFd> tree, const Path& place) {
  if (!tree) return pass(tree);
  auto parent = open_place(place.parent_path());
  if (!parent) return pass(parent);
  const UniqueFd target(
      ::openat(parent->get(), place.filename().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!target) return fail_errno("cannot mount on {}", shown(place));
  auto moved = move_mounts(*tree, target);
  if (!moved) return fail("{}: {}", shown(place), moved.error().message);
  return {};
}

}  // namespace postern::view

#include "sandbox-glue/git/mounting.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>

#include "proxy/core/files.hpp"
#include "sandbox-glue/git/link.hpp"
#include "sandbox-glue/git/subtree.hpp"

namespace postern::view {
namespace {

// A name can't be moved or removed while anything is mounted on it, through whichever mount. A pin
// in plain view would make `git mv` across it fail, so the pins are set in copies of the writable
// directories. Those lie on a tmpfs that is buried under a directory that every sandbox has.
class Scaffold {
 public:
  explicit Scaffold(const GitSurvey& survey) : survey_(survey) {}

  Result<> build(int link) {
    std::map<Path, Result<UniqueFd>> copies;
    for (const auto& place : survey_.plan.writable) {
      const auto is_below = [&](const Path& pin) { return needs_pin(pin) && contains(place, pin); };
      if (std::ranges::any_of(survey_.pins, is_below)) copies.emplace(place, clone_mounts(place));
    }
    std::map<Path, Result<UniqueFd>> native;
    for (const auto& place : survey_.native) native.emplace(place, clone_mounts(place));
    auto surface = clone_mounts(ground_);

    auto done = mount_place("tmpfs", ground_, "mode=700");
    for (auto& [place, copy] : copies) {
      if (done) done = pin_in(place, std::move(copy));
    }
    if (done && !survey_.plan.served.empty()) done = mount_views(link);
    for (auto& [place, copy] : native) {
      if (done) done = attach_mounts(std::move(copy), place);
    }
    if (done) done = cover_pointers();
    if (!done) return done;
    if (!copies.empty()) return attach_mounts(std::move(surface), ground_);
    return unmount(ground_);
  }

 private:
  static Result<> unmount(const Path& place) {
    if (::umount2(place.c_str(), MNT_DETACH) == 0) return {};
    return fail_errno("cannot unmount {}", shown(place));
  }

  // The others get a mount anyway.
  bool needs_pin(const Path& place) const {
    return !survey_.pointers.contains(place) &&
           std::ranges::find(survey_.plan.served, place) == survey_.plan.served.end();
  }

  Path make(EntryType type, std::string_view content = {}) {
    auto place = ground_ / std::to_string(++count_);
    if (type == EntryType::directory) {
      ::mkdir(place.c_str(), 0700);
    } else {
      const UniqueFd file(::open(place.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
      std::ignore = write_all(file.get(), content);
    }
    return place;
  }

  Result<> pin_in(const Path& writable, Result<UniqueFd> copy) {
    const auto top = make(EntryType::directory);
    const auto folder = make(EntryType::directory);
    const auto file = make(EntryType::file);
    auto done = attach_mounts(std::move(copy), top);
    // From the deepest, since each hides those below it.
    for (auto pin = survey_.pins.rbegin(); done && pin != survey_.pins.rend(); ++pin) {
      if (!needs_pin(*pin) || *pin == writable || !contains(writable, *pin)) continue;
      done = attach_mounts(clone_mounts(std::filesystem::is_symlink(*pin) ? file : folder),
                           top / pin->lexically_relative(writable));
    }
    return done;
  }

  Result<> mount_views(int link) {
    const auto top = make(EntryType::directory);
    auto device = mount_fuse(top);
    if (!device) return pass(device);
    if (!send_file(link, std::move(*device))) return fail("its server has ended");
    for (std::size_t index = 0; const auto& place : survey_.plan.served) {
      if (auto bound = bind_place(top / std::to_string(index++), place); !bound) return bound;
    }
    return unmount(top);
  }

  Result<> cover_pointers() {
    for (const auto& place : survey_.pointers) {
      auto bound = bind_place(make(EntryType::file, small_file(place)), place);
      if (!bound) return bound;
    }
    if (::mount(nullptr, ground_.c_str(), nullptr, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV,
                nullptr) != 0) {
      return fail_errno("cannot make `.git` files read-only");
    }
    return {};
  }

  const GitSurvey& survey_;
  const Path ground_ = ground_of_pins();
  int count_ = 0;
};

}  // namespace

Path ground_of_pins() {
  return resolve("/usr/bin").path;
}

Result<UniqueFd> mount_fuse(const Path& place) {
  UniqueFd device(::open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (!device) return fail_errno("cannot open /dev/fuse");
  const auto options = fmt::format("fd={},rootmode=40000,user_id={},group_id={}", device.get(),
                                   ::geteuid(), ::getegid());
  if (!mount_place("fuse", place, options)) return fail_errno("cannot mount a FUSE file system");
  return device;
}

Result<> mount_git_views(const GitSurvey& survey, int link) {
  return Scaffold(survey).build(link);
}

}  // namespace postern::view

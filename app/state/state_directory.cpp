#include "app/state/state_directory.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "proxy/core/files.hpp"

namespace postern {
namespace {

constexpr std::string_view watchers_lock = "watchers";
constexpr std::chrono::milliseconds lock_retry_time{5};

Result<> make_and_check(const std::filesystem::path& path) {
  if (auto made = make_private_directory(path); !made) return made;
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return fail_errno("cannot use {}", path.native());
  if (status.st_uid != ::geteuid()) {
    return fail("the state directory {} belongs to another user; choose your own with --state-dir",
                path.native());
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) == 0) return {};
  // Others may have planted answers or a CA in a directory that they could write to.
  std::error_code error;
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0 &&
      ((status.st_mode & S_ISVTX) != 0 || !std::filesystem::is_empty(path, error))) {
    return fail(
        "other users can write to the state directory {0}; check what it holds and run "
        "'chmod 700 {0}', or choose another with --state-dir",
        path.native());
  }
  if (::chmod(path.c_str(), S_IRWXU) != 0) {
    return fail_errno("cannot make the state directory {} private", path.native());
  }
  return {};
}

}  // namespace

Result<StateDirectory> StateDirectory::open(const std::filesystem::path& path) {
  if (auto checked = make_and_check(path); !checked) return pass(checked);
  StateDirectory state(path);
  if (auto made = make_private_directory(state.control()); !made) return pass(made);
  return state;
}

Result<UniqueFd> StateDirectory::open_lock_file(std::string_view name) const {
  const auto path = path_ / fmt::format("{}.lock", name);
  UniqueFd file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file) return fail_errno("cannot open {}", path.native());
  return file;
}

Result<UniqueFd> StateDirectory::lock(std::string_view name,
                                      std::chrono::milliseconds patience) const {
  auto file = open_lock_file(name);
  if (!file) return file;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (::flock(file->get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return fail_errno("cannot lock {}/{}.lock", path_.native(), name);
    if (std::chrono::steady_clock::now() >= deadline) return UniqueFd();
    std::this_thread::sleep_for(lock_retry_time);
  }
  return file;
}

Result<UniqueFd> StateDirectory::announce_watcher() const {
  auto file = open_lock_file(watchers_lock);
  struct flock shared{.l_type = F_RDLCK};
  if (file && ::fcntl(file->get(), F_OFD_SETLK, &shared) != 0) {
    return fail_errno("cannot lock {}/{}.lock", path_.native(), watchers_lock);
  }
  return file;
}

bool StateDirectory::has_watcher() const {
  const auto file = open_lock_file(watchers_lock);
  struct flock probe{.l_type = F_WRLCK};
  return file && ::fcntl(file->get(), F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

}  // namespace postern

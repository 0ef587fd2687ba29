#pragma once

#include <fcntl.h>
#include <sys/file.h>

#include "proxy/core/files.hpp"
#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

enum class IfLocked { wait, give_up };

// Locks a file, which is made if need be, until the descriptor is closed. It is empty if another
// process has the lock.
inline Result<UniqueFd> take_lock(const Path& file, IfLocked otherwise) {
  if (auto made = make_private_directory(file.parent_path()); !made) return pass(made);
  UniqueFd lock(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  const int how = otherwise == IfLocked::wait ? LOCK_EX : LOCK_EX | LOCK_NB;
  if (lock && ::flock(lock.get(), how) == 0) return lock;
  if (errno == EWOULDBLOCK) return UniqueFd();
  return fail_errno("cannot lock {}", shown(file));
}

}  // namespace postern::view

#include "sandbox-glue/agent/throwaway.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"
#include "sandbox-glue/agent/home_copy.hpp"

namespace postern::view {
namespace {

UniqueFd lock_if_unused(const Path& directory) {
  UniqueFd lock(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : UniqueFd();
}

void empty_throwaway(const Directory& directory) {
  directory.unlock();
  for (const auto& entry : list(directory.handle())) {
    const auto child = directory.child(entry.name);
    if (child) empty_throwaway(*child);
    ::unlinkat(directory.descriptor(), entry.name.c_str(), child ? AT_REMOVEDIR : 0);
  }
}

}  // namespace

Result<std::unique_ptr<Throwaway>> Throwaway::make(const Path& state_directory) {
  auto turn = lock_setups(state_directory);
  if (!turn) return pass(turn);
  const Path all = state_directory / "fresh";
  for (const auto& entry : list(all)) {
    if (auto lock = lock_if_unused(all / entry.name)) {
      const Throwaway left(all / entry.name, std::move(lock));
    }
  }
  Path path = all / random_id(12);
  if (auto made = make_private_directory(path); !made) return pass(made);
  auto lock = lock_if_unused(path);
  if (!lock) return fail_errno("cannot lock {}", path.native());
  return std::make_unique<Throwaway>(std::move(path), std::move(lock));
}

void Throwaway::remove() const {
  if (const auto directory = Directory::open(path_)) empty_throwaway(*directory);
  ::rmdir(path_.c_str());
}

}  // namespace postern::view

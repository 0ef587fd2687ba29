#include "sandbox-glue/git/locks.hpp"

#include <fcntl.h>

#include <cstdio>

namespace postern::view {

GitLocks::~GitLocks() {
  for (const auto& [path, file] : owned_) {
    if (owns(path)) std::ignore = territory_.host(path).remove(path, false);
  }
}

bool GitLocks::owns(std::string_view path) const {
  const auto found = owned_.find(path);
  if (found == owned_.end()) return false;
  const auto ours = status_of(found->second.get());
  const auto present = territory_.host(path).status(path);
  return ours && present && ours->st_ino == present->st_ino;
}

Answer<UniqueFd> GitLocks::open(std::string_view path, int flags, mode_t mode) {
  const Subtree& host = territory_.host(path);
  if (owns(path)) return host.open(path, flags, mode);
  if ((flags & O_CREAT) == 0) return refuse(host.status(path) ? EACCES : ENOENT);
  auto file = host.open(path, flags | O_EXCL, mode);
  if (!file) return file;
  owned_.insert_or_assign(std::string(path), UniqueFd(::fcntl(file->get(), F_DUPFD_CLOEXEC, 0)));
  return file;
}

Answer<> GitLocks::remove(std::string_view path) {
  if (!owns(path)) return refuse(EPERM);
  forget(path);
  return territory_.host(path).remove(path, false);
}

Answer<> GitLocks::rename(std::string_view from, std::string_view to) {
  if (!owns(from)) return refuse(EPERM);
  auto done = territory_.host(from).rename(from, to, owns(to) ? 0 : RENAME_NOREPLACE);
  if (!done) return done;
  auto file = std::move(owned_.find(from)->second);
  forget(from);
  owned_.insert_or_assign(std::string(to), std::move(file));
  return {};
}

}  // namespace postern::view

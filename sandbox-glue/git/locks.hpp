// Git replaces a file by writing NAME.lock and renaming that. The lock of a file that is judged is
// shared, so that git inside and outside take turns, but the sandbox can't touch one of the host's:
// the host would rename it into place.
#pragma once

#include "sandbox-glue/git/territory.hpp"

namespace postern::view {

class GitLocks {
 public:
  explicit GitLocks(const Territory& territory) : territory_(territory) {}
  GitLocks(const GitLocks&) = delete;
  GitLocks& operator=(const GitLocks&) = delete;
  // Removes those that the sandbox has left.
  ~GitLocks();

  bool owns(std::string_view path) const;
  Answer<UniqueFd> open(std::string_view path, int flags, mode_t mode);
  Answer<> remove(std::string_view path);
  Answer<> rename(std::string_view from, std::string_view to);
  // It has become the file that it locked.
  void forget(std::string_view path) { owned_.erase(std::string(path)); }

 private:
  const Territory& territory_;
  // While a file is open, no other gets its number.
  std::map<std::string, UniqueFd, std::less<>> owned_;
};

}  // namespace postern::view

// A git directory that the sandbox can write, and what it held before.
#pragma once

#include <functional>
#include <map>

#include "sandbox-glue/view/directory.hpp"
#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/workspace/notes.hpp"

namespace postern::view {

// If the entry differs from `before`, sets it aside and puts that back. A removal stands.
void restore(const Directory& directory, const std::string& name, const Entry& before,
             Notes& notes);

class Repository {
 public:
  using IsGuarded = std::function<bool(const Directory&)>;

  // Whatever last changed before `trusted_until` is taken to be the user's.
  Repository(Directory directory, ChangeTime trusted_until);

  const Directory& directory() const { return directory_; }
  // The git directories of its linked worktrees and submodules.
  std::vector<Path> dependents() const;
  void leave_hooks_alone() { guards_hooks_ = false; }
  // Undoes each change that could make git run something. `settled`: no git command is half done.
  void repair(const Mounts& mounts, const IsGuarded& is_guarded, bool settled, Notes& notes) const;

 private:
  void repair_config(const std::string& name, const Mounts& mounts, bool settled,
                     Notes& notes) const;
  // Keeps a copy of the config as it was written, if that differs.
  Entry harmless_version(const std::string& name, const Entry& written, const Mounts& mounts,
                         bool settled, Notes& notes) const;
  void repair_hooks(Notes& notes) const;

  Directory directory_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, Entry> hooks_;
  bool guards_hooks_ = true;
};

}  // namespace postern::view

// Protects what a mount can't: a file that does not exist yet, a link, and git's config, which git
// replaces whenever it writes it.
#pragma once

#include "proxy/io/task.hpp"
#include "sandbox-glue/workspace/repository.hpp"

namespace postern::view {

class Guard {
 public:
  Guard(const Mounts& mounts, Path working_directory);

  // These record how things stand before the sandbox starts.
  void add_root(const Path& root);
  // With its worktrees and submodules. Gives those that were not known yet.
  std::vector<Path> add_repository(const Path& git_directory);
  void leave_hooks_alone(const Path& git_directory);
  // `place` is missing or a link, and must stay so.
  void keep_as_it_is(const Path& place);
  // `place` is a mount point, which lapses if the host puts another file there.
  void expect_unreplaced(const Path& place);
  // If every repository has been added, whichever turns up later is the sandbox's.
  void start(bool knows_every_repository);

  Task<> watch();
  // Also searches the roots for repositories that were made meanwhile.
  std::vector<std::string> finish();

  std::vector<int> descriptors() const;

 private:
  struct Kept {
    std::size_t root;
    Path relative;
    Entry before;
  };

  void adopt(const Path& git_directory, std::vector<Path>* added = nullptr);
  void follow(const Resolved& way);
  void repair();
  void repair_kept(const Kept& kept);
  void repair_repository(const Repository& repository);
  void sweep();
  void sweep_checkout(const Path& checkout, int depth);
  void observe(const Directory& directory) const;

  const Mounts& mounts_;
  Notes notes_;
  std::vector<std::pair<Path, Directory>> roots_;
  std::vector<Kept> kept_;
  std::map<Directory::Identity, Repository> repositories_;
  std::map<Path, ino_t> mount_points_;
  ChangeTime trusted_until_ = ChangeTime::max();
  ChangeTime started_{};
  bool knows_every_repository_ = true;
  bool is_over_ = false;
  UniqueFd changes_;
};

}  // namespace postern::view

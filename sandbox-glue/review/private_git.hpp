// Gives a sandbox copies of git directories, where `GitViews` can't be made and under review.
// docs/reference/changes.md has the rules.
#pragma once

#include "sandbox-glue/git/views.hpp"
#include "sandbox-glue/review/git_copy.hpp"

namespace postern::view {

class PrivateGit {
 public:
  // In a live workspace it also covers what leads the host's git to a git directory, and pins the
  // directories above. Mount anything that lies within a git directory afterwards.
  static Result<std::unique_ptr<PrivateGit>> mount(const Stage& stage, const HeldStore& held,
                                                   const GitViewRequest& request, GitMode mode);
  // Brings over what runs that were killed have left. Any run calls it before it mounts.
  static std::vector<std::string> recover(const HeldStore& held, const Path& working_directory);

  // These three are as in `GitViews`. Under review, `finish` gives the host nothing.
  bool serves(const Path& git_directory) const;
  bool covers(const Path& place) const;
  std::vector<std::string> finish();

  bool empty() const { return copies_.empty(); }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  PrivateGit(HeldStore held, Path working_directory)
      : held_(std::move(held)), working_directory_(std::move(working_directory)) {}

  Result<> make_copies(const std::set<Path>& places, const GitViewRequest& request, GitMode mode);

  HeldStore held_;
  Path working_directory_;
  UniqueFd live_lock_;
  std::vector<GitCopy> copies_;
  std::set<Path> covered_;
  std::vector<std::string> warnings_;
};

}  // namespace postern::view

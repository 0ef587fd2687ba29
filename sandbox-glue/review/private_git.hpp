// Gives a sandbox copies of git directories, where `GitViews` can't be made and under review.
// docs/reference/changes.md has the rules.
#pragma once

#include "sandbox-glue/git/survey.hpp"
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

  // These two are as in `GitViews`. Under review, `finish` gives the host nothing.
  bool serves(const Path& git_directory) const;
  std::vector<std::string> finish();

  // Before `finish`: mends the clones of a private git directory, among `git_directories` and its
  // own submodules. Gives lines for the user.
  std::vector<std::string> mend_clones(std::vector<Path> git_directories) const;

  std::vector<Path> object_directories() const;
  bool empty() const { return copies_.empty(); }
  // The sandbox must be ended if the host replaces one of these.
  const std::set<Path>& vital() const { return survey_.vital; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  PrivateGit(HeldStore held, GitSurvey survey)
      : held_(std::move(held)), survey_(std::move(survey)) {}

  Result<> make_copies(const CoverSecrets& cover, GitMode mode);
  Result<> guard_host();
  Result<> mount_copies(GitMode mode) const;

  HeldStore held_;
  GitSurvey survey_;
  std::vector<GitCopy> copies_;
  std::vector<Path> read_only_;
  std::map<Path, UniqueFd> shared_;
  std::vector<std::string> warnings_;
};

}  // namespace postern::view

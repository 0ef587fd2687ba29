// The private git directories that no run is using: a review's, and any that a crash left.
#pragma once

#include "sandbox-glue/changes/source.hpp"
#include "sandbox-glue/review/git_copy.hpp"

namespace postern::view {

class PendingCommits final : public ChangeSource {
 public:
  PendingCommits(HeldStore store, Path project)
      : store_(std::move(store)), project_(std::move(project)) {}

  // One change for each. It moves their config and hooks to the store, so list that afterwards.
  Result<std::vector<Change>> list() override;
  Result<std::string> diff(const Change& change, const std::string& name,
                           const ProjectSecrets& secrets) override;
  Result<> claim() override { return {}; }
  // None: a ref that has moved outside is kept under another name.
  Result<std::vector<Conflict>> conflicts(const std::vector<Change>& /*chosen*/) override {
    return {};
  }
  Result<std::vector<std::string>> apply(const std::vector<Change>& chosen) override;
  Result<std::vector<std::string>> discard(const std::vector<Change>& chosen) override;

 private:
  struct Pending {
    std::vector<GitCopy> copies;
    std::vector<std::string> headlines;
    std::string details;
  };

  HeldStore store_;
  Path project_;
  std::map<Path, Pending> pending_;
};

}  // namespace postern::view

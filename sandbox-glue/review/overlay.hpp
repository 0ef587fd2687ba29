// The files of `run --review`: overlays on the writable directories, and what they have caught.
#pragma once

#include "sandbox-glue/changes/source.hpp"
#include "sandbox-glue/review/record.hpp"
#include "sandbox-glue/review/upper.hpp"
#include "sandbox-glue/view/stage.hpp"

namespace postern::view {

struct ReviewRecord {
  int version = 1;
  std::vector<Path> roots;  // none lies within another
  ChangeTime since{};       // when the latest run began
  // By a hash of a changed path: the stamp of the host's file as the sandbox first found it.
  std::map<std::string, std::string> stamps;
};
BOOST_DESCRIBE_STRUCT(ReviewRecord, (), (version, roots, since, stamps))

// A project has one at most. It lasts, over any number of runs, until nothing is left in it.
class Overlay final : public ChangeSource {
 public:
  // Nothing is made.
  explicit Overlay(const HeldStore& store);

  // For a run, which has the review to itself from here on. Call it before any other mount there.
  Result<> mount(const Stage& stage, const std::vector<Path>& places);
  // For when the sandbox has ended. Gives what is pending.
  Result<std::vector<Change>> settle();
  bool is_pending() const;
  // Of the repositories that the sandbox made, where they lie in the upper layer.
  std::vector<Path> new_git_directories() const;

  Result<std::vector<Change>> list() override;
  Result<std::string> diff(const Change& change, const std::string& name,
                           const ProjectSecrets& secrets) override;
  Result<> claim() override;
  Result<std::vector<Conflict>> conflicts(const std::vector<Change>& chosen) override;
  Result<std::vector<std::string>> apply(const std::vector<Change>& chosen) override;
  Result<std::vector<std::string>> discard(const std::vector<Change>& chosen) override;

 private:
  const Path& root_of(const Path& place) const;
  bool was_touched(const Path& place) const;
  bool is_as_found(const Change& change) const;
  Result<> make_parents(const Path& place) const;

  Path directory_;
  UpperLayer upper_;
  UniqueFd lock_;
  ReviewRecord record_;
};

}  // namespace postern::view

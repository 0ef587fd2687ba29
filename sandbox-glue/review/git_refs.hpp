// Moves the host's refs as the sandbox moved its own.
#pragma once

#include "sandbox-glue/review/clean_view.hpp"

namespace postern::view {

// A value is as in `Refs`, and empty for none.
struct RefMove {
  std::string name;
  std::string before;
  std::string after;
};

struct StashEntry {
  std::string commit;
  std::string message;
};

struct RefChanges {
  std::vector<RefMove> moves;
  std::vector<StashEntry> stashed;  // oldest first
  std::set<std::string> unstashed;

  bool empty() const { return moves.empty() && stashed.empty() && unstashed.empty(); }
};

// Without running git: false if there is surely no change.
bool may_have_ref_changes(const GitCopy& copy, const Path& repository);
Result<RefChanges> find_ref_changes(const GitCopy& copy, const CleanView& view,
                                    const Path& repository);

// The objects must be there. Each method adds lines for the user to `notes`, and can run again.
class RefMover {
 public:
  RefMover(const GitCopy& copy, Path repository, std::vector<std::string>& notes)
      : copy_(copy), repository_(std::move(repository)), notes_(notes) {}

  // Only the moves that delete a ref, or only the others. One that the host has moved too stays.
  Result<> remove(const std::vector<RefMove>& moves) const;
  Result<> move(const std::vector<RefMove>& moves) const;
  // The host's own entries stay.
  Result<> update_stash(const RefChanges& changes) const;
  // Under refs/postern/.
  Result<> keep_aside(std::string_view name, const std::string& object, std::string_view why) const;

 private:
  // Gives those that failed.
  Result<std::vector<RefMove>> swap(std::vector<RefMove> moves) const;

  const GitCopy& copy_;
  Path repository_;
  std::vector<std::string>& notes_;
};

}  // namespace postern::view

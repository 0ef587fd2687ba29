// From a subdirectory, git can't write the rest of its checkout, and would find that out only after
// it has changed other files. So the index that it sees has those entries fenced: skipped, and with
// a wrong time. Git takes such a file for unchanged, but refuses at once to replace or remove it.
#pragma once

#include "sandbox-glue/git/plan.hpp"

namespace postern::view {

class Fence {
 public:
  // None stands in an empty `checkout`.
  Fence(const Path& checkout, const std::vector<Path>& writable);

  bool stands() const { return !top_.empty(); }
  // Whether it is a file that the sandbox can't write.
  bool surrounds(const IndexItem& item) const;
  // Whether the user has edited the file since git looked, which git inside should show.
  bool is_edited(const IndexItem& item) const;

 private:
  std::string top_;  // with a final slash
  IndexPaths writable_;
};

}  // namespace postern::view

// The upper layer of an overlay, read as changes to the host's files below it.
#pragma once

#include "sandbox-glue/changes/list.hpp"

namespace postern::view {

// It has the host's absolute paths below it. A device stands for a deletion, and an "opaque"
// directory for one that was deleted and made again.
class UpperLayer {
 public:
  explicit UpperLayer(Path directory) : directory_(std::move(directory)) {}

  Path path_of(const Path& place) const {
    return place.has_relative_path() ? directory_ / place.relative_path() : directory_;
  }
  // At `root` and below. A directory comes before what is in it.
  std::vector<Change> changes(const Path& root) const;

  // The rest is for when no sandbox uses the overlay.

  // Makes the directory for an overlay on `root`.
  Result<> make_root(const Path& root) const;
  // Drops whatever equals the host's, so that later edits there show through, and spells out each
  // opaque directory as deletions.
  Result<> simplify(const Path& root) const;
  // Lets the host's `place` show through again. The layer must be simplified.
  Result<> drop(const Path& root, const Path& place) const;

 private:
  void collect(const Path& place, bool hides_host, int room, std::vector<Change>& changes) const;
  Result<> simplify_directory(const Path& place, int room) const;
  Result<> spell_out(const Path& place) const;

  Path directory_;
};

}  // namespace postern::view

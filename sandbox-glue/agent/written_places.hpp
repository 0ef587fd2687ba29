// The directories that any sandbox has been able to write in. What lies there, and above all a
// link, may not be the user's work.
#pragma once

#include <optional>
#include <set>

#include "proxy/core/result.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Call it before a sandbox gets the place, which has no links in it.
Result<> note_written_place(const Path& state_directory, const Path& place);

class WrittenPlaces {
 public:
  // `writable` are those of this run, which may not be noted yet.
  WrittenPlaces(const Path& state_directory, const std::vector<Path>& writable);

  // The outermost one that holds `place`.
  std::optional<Path> around(const Path& place) const;

 private:
  std::set<std::string> marks_;
};

}  // namespace postern::view

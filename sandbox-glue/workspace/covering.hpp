// Which files have their secrets covered: all but those that git tracks.
#pragma once

#include <map>

#include "sandbox-glue/changes/store.hpp"
#include "sandbox-glue/secrets/cover.hpp"
#include "sandbox-glue/workspace/path_list.hpp"

namespace postern::view {

class Covering {
 public:
  Covering(const HeldStore& held, CoverSecrets cover);

  // A sandbox can add a file to the index or move it into a package, so one that has been covered
  // is never left alone.
  bool leaves_alone(const Path& place);
  bool is_tracked(const Path& place);
  // The text for the sandbox, if that differs. `name` is the place, or a link that leads there.
  Result<std::optional<std::string>> cover(const Path& place, const Path& name,
                                           std::string_view text, Author author);
  // For text that is not about to be shown.
  std::optional<std::string> cover_unseen(const Path& name, std::string_view text) const {
    return cover_(name, text, Author::unknown);
  }

 private:
  CoverSecrets cover_;
  Path list_;
  std::set<std::string> covered_;                  // paths, and the numbers of inodes
  std::map<Path, std::set<std::string>> tracked_;  // by checkout; only what may hold secrets
};

}  // namespace postern::view

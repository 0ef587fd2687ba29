// A place where changes wait for the user's word.
#pragma once

#include "sandbox-glue/changes/list.hpp"
#include "sandbox-glue/secrets/project.hpp"

namespace postern::view {

struct Conflict {
  Path place;
  std::string reason;
};

// Each `chosen` is a part of what `list` gave, in its order, with all that lies below any of it.
class ChangeSource {
 public:
  virtual ~ChangeSource() = default;

  virtual Result<std::vector<Change>> list() = 0;
  // Safe for a terminal, and with no real secret. `name` stands for the change's path.
  virtual Result<std::string> diff(const Change& change, const std::string& name,
                                   const ProjectSecrets& secrets) = 0;
  // Before any of the three below.
  virtual Result<> claim() = 0;
  // What `apply` would fail on. The host is not written.
  virtual Result<std::vector<Conflict>> conflicts(const std::vector<Change>& chosen) = 0;
  // These two give what the user should know besides, a line each.
  virtual Result<std::vector<std::string>> apply(const std::vector<Change>& chosen) = 0;
  virtual Result<std::vector<std::string>> discard(const std::vector<Change>& chosen) = 0;
};

}  // namespace postern::view

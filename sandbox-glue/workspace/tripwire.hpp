// A mount lapses when the host puts another file in its place, as many editors do to save. This
// notices it for Postern's own files and for hidden directories.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "proxy/core/result.hpp"
#include "proxy/io/task.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {

class Tripwire {
 public:
  enum class Stake {
    hidden,   // must not be read
    secret,   // must be neither read nor made anew
    trusted,  // must be neither changed nor made anew
  };

  void add(const Path& place, Stake stake);

  // What has come within the sandbox's reach, if anything has.
  std::optional<Error> breach() const;
  // Finishes as soon as there is a breach.
  Task<Error> watch() const;

 private:
  struct Wire {
    Stake stake;
    Birth before;
  };

  bool observe(int changes) const;

  std::map<Path, Wire> wires_;
};

}  // namespace postern::view

// A mount lapses when the host puts another file in its place, as many editors do to save. This
// notices it for the files that the sandbox must never reach.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "proxy/core/result.hpp"
#include "proxy/io/task.hpp"
#include "sandbox-glue/view/paths.hpp"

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
  // A new file often gets the number of the one that was just deleted, but not its birth time.
  struct Identity {
    std::uint64_t inode;
    std::int64_t birth_seconds;
    std::uint32_t birth_nanoseconds;
    bool operator==(const Identity&) const = default;
  };
  struct Wire {
    Stake stake;
    Identity before;
  };

  static std::optional<Identity> identity_at(const Path& place);
  bool observe(int changes) const;

  std::map<Path, Wire> wires_;
};

}  // namespace postern::view

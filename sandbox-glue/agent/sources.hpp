// Finds the user's files of a set-up, and judges which of them a sandbox may be given.
#pragma once

#include "sandbox-glue/agent/setup.hpp"
#include "sandbox-glue/agent/written_places.hpp"
#include "sandbox-glue/environment.hpp"

namespace postern::view {

struct SetupSurroundings {
  Environment host;
  Path working_directory;
  Path state_directory;
  std::vector<Path> write;
  std::vector<std::string> hide;  // globs
  std::vector<Path> secret_files;
  std::vector<std::string> secret_variables;
};

class SetupSources {
 public:
  SetupSources(const AgentSetup& setup, const SetupSurroundings& around);

  const Path& home() const { return home_; }
  // What the set-up's variable names, or empty.
  const Path& moved_to() const { return moved_to_; }
  // These two take a path in the home, as the preset gives it.
  Path outside(const std::string& path) const;
  std::string inside(const std::string& path) const;
  // Itself, or what a glob in its last part matches.
  std::vector<std::string> expand(const std::string& path) const;

  // Where the links lead, or why they are not followed. A link that a sandbox could have made may
  // lead only within `top`, which comes along anyway, or to instructions beside it.
  Result<Path> follow(const Path& path, const Path& top = {}) const;
  // A login, history, a key, or what `--hide` matches.
  bool is_withheld(const Path& place) const;
  bool is_hidden(const Path& path) const;
  bool is_doubted(const Path& place) const { return written_.around(place).has_value(); }

 private:
  const AgentSetup& setup_;
  Path home_;
  Path moved_to_;
  WrittenPlaces written_;
  std::vector<Path> private_;
  std::vector<Path> secret_;
  std::vector<std::string> hidden_;
};

// The content of a regular file, unless its path has come to hold a link.
Result<std::string> read_place(const Path& place, std::size_t limit);

}  // namespace postern::view

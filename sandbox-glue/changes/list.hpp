// What a project's sandboxes changed and the host has not been given.
#pragma once

#include "sandbox-glue/changes/store.hpp"

namespace postern::view {

enum class ChangeKind { added, modified, deleted };

// A directory that takes a file's place, or the reverse, is one deletion and one addition.
struct Change {
  Path place;
  ChangeKind kind;
  EntryType type;  // what it is inside, or what was deleted
  bool executable = false;
  std::string commits;  // for a git directory: what has moved in it, in words
};

// Files and links, in the order of their paths. It reads nothing but the store.
std::vector<Change> list_changes(const HeldStore& store);

// The same for `place` and what is below it, in any two trees that have absolute paths below them.
std::vector<Change> list_differences(const Path& base, const Path& inside, const Path& place);

}  // namespace postern::view

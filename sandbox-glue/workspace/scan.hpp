// A look through directory trees, nearest first. It reads names alone, and follows no link.
#pragma once

#include <set>
#include <span>

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Each list is sorted.
struct Scan {
  std::vector<Path> checkouts;        // they have a `.git`
  std::vector<Path> git_directories;  // they have what git looks for in one
  std::vector<Path> settings;
  std::vector<Path> secret_files;  // by their names, links too, or by their inodes
  std::vector<Path> sockets;
  std::vector<std::string> directories;  // the nearest few thousand, in that order
  std::vector<Path> unread;              // directories that a sandbox could enter, and this can't
  bool is_complete = true;
};

// It does not enter what is `passed_over`, and stops after `most_entries`. The inodes are sorted.
Scan scan(const std::vector<Path>& roots, const std::set<std::string>& passed_over,
          std::span<const ino_t> secret_inodes = {}, std::size_t most_entries = SIZE_MAX);

}  // namespace postern::view

// A bounded look through a directory tree, nearest first.
#pragma once

#include <chrono>

#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

struct ScanLimit {
  std::size_t entries;                 // this many are always looked at
  std::chrono::nanoseconds time = {};  // and more, for as long as this
};

struct Scan {
  std::vector<Path> checkouts;          // they have a `.git`
  std::vector<Path> bare_repositories;  // they have what git looks for in one
  std::vector<Path> likely_secrets;
  std::vector<Path> sockets;
  bool complete = true;
};

// It passes over what is masked, and follows no link.
Scan scan(const std::vector<Path>& roots, const Mounts& mounts, ScanLimit limit);

}  // namespace postern::view

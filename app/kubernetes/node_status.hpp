#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace postern {

// For the readiness probe and the metrics.
struct NodeStatus {
  bool ready = false;  // the pods have been listed once; an outage does not undo it
  bool watching = false;
  std::uint64_t lists = 0;
  std::uint64_t unwatched_policies = 0;
  // Both by cause.
  std::map<std::string, std::uint64_t> hindered_pods;
  std::map<std::string, std::uint64_t> turned_away;
};

}  // namespace postern

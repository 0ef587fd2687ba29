#pragma once

#include <cstdint>
#include <optional>

#include "proxy/core/time.hpp"

namespace postern {

// How the audit log's way to its collector stands, for the metrics.
struct ShippingStatus {
  std::uint64_t shipped = 0;   // records
  std::uint64_t rejected = 0;  // records that the collector will never take
  std::uint64_t failures = 0;  // tries
  // Of the oldest record that waits, or of the first try that could not tell. None if none waits.
  std::optional<WallTime> behind_since;
};

}  // namespace postern

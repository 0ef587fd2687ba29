#pragma once

#include <cstdint>

#include "proxy/io/stream.hpp"

namespace postern {

class UploadMeter {
 public:
  virtual ~UploadMeter() = default;
  // A refusal also revokes the flow.
  virtual bool admit_upload(std::uint64_t bytes) = 0;
};

struct Traffic {
  // Counts bytes that are about to leave. If it gives false they must not, and the caller waits to
  // be cancelled by the flow's revocation.
  [[nodiscard]] bool count_out(std::uint64_t bytes) {
    if (meter != nullptr && !meter->admit_upload(bytes)) return false;
    bytes_out += bytes;
    return true;
  }

  std::uint64_t bytes_out = 0;  // from the sandbox
  std::uint64_t bytes_in = 0;
  UploadMeter* meter = nullptr;
};

// Carries bytes both ways, half-closes included, until both sides have ended. If it fails or is
// cancelled, closing either stream resets it, so that neither side takes a part for the whole.
Task<Result<>> relay(Stream& client, Stream& origin, Traffic& traffic);

}  // namespace postern

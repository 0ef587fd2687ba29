#pragma once

#include <cstdint>

#include "proxy/core/reason.hpp"
#include "proxy/io/stream.hpp"

namespace postern {

class UploadMeter {
 public:
  virtual ~UploadMeter() = default;
  // A refusal also revokes the flow.
  virtual Verdict<> admit_upload(std::uint64_t bytes) = 0;
};

struct Traffic {
  // Counts bytes that are about to leave. If it refuses, they must not.
  [[nodiscard]] Verdict<> count_out(std::uint64_t bytes) {
    auto admitted = meter != nullptr ? meter->admit_upload(bytes) : Verdict<>();
    if (admitted) bytes_out += bytes;
    return admitted;
  }

  std::uint64_t bytes_out = 0;  // from the sandbox
  std::uint64_t bytes_in = 0;
  UploadMeter* meter = nullptr;
};

// Carries bytes both ways, half-closes included, until both sides have ended. If it fails or is
// cancelled, closing either stream resets it, so that neither side takes a part for the whole.
Task<Result<>> relay(Stream& client, Stream& origin, Traffic& traffic);

}  // namespace postern

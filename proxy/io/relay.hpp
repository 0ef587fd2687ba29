#pragma once

#include <atomic>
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
  void count_in(std::uint64_t bytes) {
    bytes_in += bytes;
    if (downloaded != nullptr) *downloaded += bytes;
  }

  std::uint64_t bytes_out = 0;  // from the sandbox
  std::uint64_t bytes_in = 0;
  UploadMeter* meter = nullptr;
  std::atomic<std::uint64_t>* downloaded = nullptr;  // by the whole session
};

// Reads what a relay carries. A refusal ends the relay.
class RelayFilter {
 public:
  virtual ~RelayFilter() = default;
  // What may go to the origin now, perhaps nothing. It lasts until the next call.
  virtual Task<Verdict<std::string_view>> outbound(std::string_view input) = 0;
  // What goes to the client, unchanged and at once.
  virtual Verdict<> inbound(std::string_view input) = 0;

  std::optional<Refusal> refusal;  // kept by the relay
};

// Carries bytes both ways, half-closes included, until both sides have ended. If it fails or is
// cancelled, closing either stream resets it, so that neither side takes a part for the whole.
Task<Result<>> relay(Stream& client, Stream& origin, Traffic& traffic,
                     RelayFilter* filter = nullptr);

}  // namespace postern

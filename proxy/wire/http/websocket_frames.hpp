// The frames of a WebSocket (RFC 6455) that uses no extension.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proxy/core/result.hpp"

namespace postern {

enum class Opcode : std::uint8_t { continuation = 0, text = 1, close = 8 };

// Follows one side's frames as they stream by.
class FrameReader {
 public:
  enum class Sender { client, server };

  // Some of one frame, as it was sent. The views last until the next call.
  struct Part {
    std::string_view header;  // in a frame's first part only
    std::string_view payload;
    Opcode opcode;
    std::uint64_t frame_bytes;  // of the whole payload
    bool is_control;
    bool in_last_frame;  // of its message
    bool ends_frame;

    bool ends_message() const { return ends_frame && in_last_frame && !is_control; }
  };

  explicit FrameReader(Sender sender) : sender_(sender) {}

  // Takes from the front of `input`. Gives nothing if that ends within a header.
  Result<std::optional<Part>> next(std::string_view& input);
  // The payload of the part that a client's `next` has just given, as it was meant.
  void unmask(const Part& part, std::string& plain) const;
  bool is_between_messages() const { return !in_message_ && left_ == 0 && !in_header_; }

 private:
  Result<> begin_frame();

  Sender sender_;
  std::string header_;
  std::uint64_t frame_bytes_ = 0;
  std::uint64_t left_ = 0;
  bool in_header_ = false;
  bool in_message_ = false;
};

// As a server writes it.
void write_frame_header(Opcode opcode, bool last, std::uint64_t length, std::string& out);

}  // namespace postern

// WebSocket (RFC 6455): its handshake, and the masking of what a server sends.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "proxy/wire/http/websocket_frames.hpp"
#include "proxy/wire/secrets/masking.hpp"

namespace postern {

// Whether the request is a whole, well-formed opening handshake.
bool is_websocket_handshake(const RequestHead& request);
// Whether a 101 proves that the origin has read that very handshake as one.
bool accepts_websocket(const RequestHead& request, const ResponseHead& reply);
// Puts back the two fields of a handshake that `strip_hop_by_hop` drops.
void add_websocket_upgrade(Fields& fields);

// Masks the payloads of a server's frames. Nothing is held back past the end of a message. A
// message in one frame keeps its frame; one in fragments may be cut into others.
class WebSocketMasker {
 public:
  explicit WebSocketMasker(std::shared_ptr<const Mask> mask);

  // Appends the bytes that may go on now. A failure is final.
  Verdict<> feed(std::string_view input, std::string& out);

 private:
  void take_control(const FrameReader::Part& part, std::string& out);
  void take_data(const FrameReader::Part& part, std::string& out);

  std::shared_ptr<const Mask> mask_;
  FrameReader frames_{FrameReader::Sender::server};
  TextMasker message_;
  std::string control_header_;
  std::string control_;
  std::uint64_t held_ = 0;                // of the message, in `message_`
  Opcode opcode_ = Opcode::continuation;  // for the next data frame that is written
};

}  // namespace postern

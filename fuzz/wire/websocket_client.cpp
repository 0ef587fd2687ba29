// Input: the size of the pieces, then a client's frames.
#include "proxy/wire/http/websocket_frames.hpp"
#include "target.hpp"

namespace postern {
namespace {

// The data, with a line end after each message. Nothing if a frame is refused.
std::optional<std::string> data_in(std::string_view frames, std::size_t piece_bytes) {
  FrameReader reader(FrameReader::Sender::client);
  std::string data;
  std::string as_sent;
  std::string plain;
  for (std::size_t at = 0; at < frames.size(); at += piece_bytes) {
    for (auto piece = frames.substr(at, piece_bytes); !piece.empty();) {
      const auto next = reader.next(piece);
      if (!next) return std::nullopt;
      const auto& part = *next;
      if (!part) continue;
      as_sent.append(part->header).append(part->payload);
      reader.unmask(*part, plain);
      if (!part->is_control) data += plain;
      if (part->ends_message()) data += '\n';
    }
  }
  ensure(frames.starts_with(as_sent) && (!reader.is_between_messages() || as_sent == frames),
         "the parts are the frames as they were sent");
  return data;
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const std::size_t piece_bytes = static_cast<unsigned char>(input.front()) + 1U;
  input.remove_prefix(1);
  ensure(data_in(input, input.size()) == data_in(input, piece_bytes), "pieces change nothing");
}

}  // namespace postern

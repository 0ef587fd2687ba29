// Input: the size of the pieces, then a server's frames.
#include "proxy/wire/http/websocket.hpp"

#include <array>
#include <vector>

#include "target.hpp"

namespace postern {
namespace {

// The whole messages and control frames, each after its opcode, in the order in which they end.
std::vector<std::string> messages_in(std::string_view frames) {
  std::vector<std::string> messages;
  std::string open;
  while (frames.size() >= 2) {
    const auto first = static_cast<unsigned char>(frames[0]);
    std::uint64_t length = static_cast<unsigned char>(frames[1]);
    std::size_t header = 2;
    if (length == 126) header = 4;
    if (length == 127) header = 10;
    if (frames.size() < header) break;
    if (header > 2) length = 0;
    for (const char byte : frames.substr(2, header - 2)) {
      length = length << 8U | static_cast<unsigned char>(byte);
    }
    if (frames.size() - header < length) break;
    std::string control;
    std::string& message = (first & 8U) != 0 ? control : open;
    if (message.empty()) message += static_cast<char>(first & 15U);
    message += frames.substr(header, length);
    if ((first & 0x80U) != 0) messages.push_back(std::exchange(message, {}));
    frames.remove_prefix(header + length);
  }
  return messages;
}

}  // namespace

void fuzz(std::string_view input) {
  static const std::array secrets{Secret("sk-7Qw9eRt4")};
  static const auto mask = std::make_shared<const Mask>(secrets);
  if (input.empty()) return;
  const std::size_t piece = static_cast<unsigned char>(input.front()) + 1U;
  input.remove_prefix(1);

  WebSocketMasker masker(mask);
  std::string out;
  for (std::size_t at = 0; at < input.size(); at += piece) {
    if (!masker.feed(input.substr(at, piece), out)) return;
  }
  auto expected = messages_in(input);
  for (std::string& message : expected) mask->apply(message);
  ensure(messages_in(out) == expected, "each whole message arrives at once, masked as a whole");
}

}  // namespace postern

#include "proxy/wire/http/websocket.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

constexpr std::size_t websocket_key_bytes = 16;
constexpr std::uint8_t final_bit = 0x80;
constexpr std::uint8_t reserved_bits = 0x70;
constexpr std::uint8_t control_bit = 0x08;
constexpr std::uint8_t opcode_bits = 0x0f;
constexpr std::uint8_t masked_bit = 0x80;
constexpr std::uint8_t length_in_two_bytes = 126;
constexpr std::uint8_t length_in_eight_bytes = 127;

bool upgrades_to_websocket(const Fields& fields) {
  return equals_ignoring_case(fields.find("upgrade").value_or(""), "websocket") &&
         fields.count("upgrade") == 1 && fields.has_item("connection", "upgrade");
}

std::uint8_t octet_at(std::string_view bytes, std::size_t at) {
  return static_cast<std::uint8_t>(bytes[at]);
}

bool is_whole_frame_header(std::string_view header) {
  if (header.size() < 2) return false;
  if (octet_at(header, 1) == length_in_two_bytes) return header.size() == 4;
  return octet_at(header, 1) != length_in_eight_bytes || header.size() == 10;
}

std::uint64_t payload_length(std::string_view header) {
  if (header.size() == 2) return octet_at(header, 1);
  std::uint64_t length = 0;
  for (std::size_t at = 2; at < header.size(); ++at) length = length << 8U | octet_at(header, at);
  return length;
}

std::unexpected<Refusal> unreadable_frame(std::string_view cause) {
  return refuse(Reason::origin_failed, "a WebSocket frame can't be searched for the credential: {}",
                cause);
}

}  // namespace

bool is_websocket_handshake(const RequestHead& request) {
  const Fields& fields = request.fields;
  return request.version == HttpVersion::http11 && request.method == "GET" &&
         !request.framing.has_body() && upgrades_to_websocket(fields) &&
         fields.find("sec-websocket-version") == "13" && fields.count("sec-websocket-key") == 1 &&
         from_base64(fields.find("sec-websocket-key").value_or("")).value_or("").size() ==
             websocket_key_bytes;
}

bool accepts_websocket(const RequestHead& request, const ResponseHead& reply) {
  if (!is_websocket_handshake(request) || !upgrades_to_websocket(reply.fields)) return false;
  const auto salted = std::string(request.fields.find("sec-websocket-key").value_or("")) +
                      "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  const auto digest = sha1(salted);
  return !digest.empty() && reply.fields.find("sec-websocket-accept") == to_base64(digest);
}

void add_websocket_upgrade(Fields& fields) {
  fields.add("Connection", "Upgrade");
  fields.add("Upgrade", "websocket");
}

WebSocketMasker::WebSocketMasker(std::shared_ptr<const Mask> mask)
    : mask_(std::move(mask)), message_(mask_) {}

Verdict<> WebSocketMasker::feed(std::string_view input, std::string& out) {
  while (!input.empty()) {
    if (in_payload_) {
      const auto piece = input.substr(0, std::min<std::uint64_t>(left_, input.size()));
      input.remove_prefix(piece.size());
      left_ -= piece.size();
      take_payload(piece, out);
    } else {
      header_ += input.front();
      input.remove_prefix(1);
      if (!is_whole_frame_header(header_)) continue;
      if (auto begun = begin_frame(out); !begun) return begun;
    }
    if (left_ == 0) end_frame(out);
  }
  return {};
}

Verdict<> WebSocketMasker::begin_frame(std::string& out) {
  const auto first = octet_at(header_, 0);
  if ((first & reserved_bits) != 0) return unreadable_frame("it uses an extension");
  if ((octet_at(header_, 1) & masked_bit) != 0) return unreadable_frame("it is scrambled");
  left_ = payload_length(header_);
  if (left_ >> 63U != 0) return unreadable_frame("its length is out of range");
  in_payload_ = true;
  const bool last = (first & final_bit) != 0;
  if ((first & control_bit) != 0) {
    if (!last || left_ >= length_in_two_bytes) return unreadable_frame("it is too long");
    return {};
  }
  const auto opcode = static_cast<std::uint8_t>(first & opcode_bits);
  if (in_message_ != (opcode == 0)) return unreadable_frame("it is out of order");
  if (!in_message_) opcode_ = opcode;
  in_message_ = !last;
  // The last frame's length is known, since all that is held goes out with it.
  if (last) write_data_header(true, held_ + left_, out);
  return {};
}

void WebSocketMasker::take_payload(std::string_view piece, std::string& out) {
  if ((octet_at(header_, 0) & control_bit) != 0) {
    control_ += piece;
    return;
  }
  const auto cleared = message_.feed(piece);
  held_ = held_ + piece.size() - cleared.size();
  if (in_message_ && !cleared.empty()) write_data_header(false, cleared.size(), out);
  out += cleared;
}

void WebSocketMasker::end_frame(std::string& out) {
  if ((octet_at(header_, 0) & control_bit) != 0) {
    mask_->apply(control_);
    out.append(header_).append(control_);
    control_.clear();
  } else if (!in_message_) {
    out += message_.finish();
    held_ = 0;
  }
  header_.clear();
  in_payload_ = false;
}

void WebSocketMasker::write_data_header(bool last, std::uint64_t length, std::string& out) {
  out += static_cast<char>(std::exchange(opcode_, 0) | (last ? final_bit : 0));
  if (length < length_in_two_bytes) {
    out += static_cast<char>(length);
    return;
  }
  const bool fits_two = length >> 16U == 0;
  out += static_cast<char>(fits_two ? length_in_two_bytes : length_in_eight_bytes);
  append_number(length, fits_two ? 2 : 8, out);
}

}  // namespace postern

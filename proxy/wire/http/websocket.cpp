#include "proxy/wire/http/websocket.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t websocket_key_bytes = 16;

bool upgrades_to_websocket(const Fields& fields) {
  return equals_ignoring_case(fields.find("upgrade").value_or(""), "websocket") &&
         fields.count("upgrade") == 1 && fields.has_item("connection", "upgrade");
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
    const auto part = frames_.next(input);
    if (!part) {
      return refuse(Reason::origin_failed,
                    "a WebSocket frame can't be searched for the credential: {}",
                    part.error().message);
    }
    if (!*part) break;
    if ((*part)->is_control) {
      take_control(**part, out);
    } else {
      take_data(**part, out);
    }
  }
  return {};
}

void WebSocketMasker::take_control(const FrameReader::Part& part, std::string& out) {
  if (!part.header.empty()) control_header_ = part.header;
  control_ += part.payload;
  if (!part.ends_frame) return;
  mask_->apply(control_);
  out.append(control_header_).append(control_);
  control_.clear();
}

void WebSocketMasker::take_data(const FrameReader::Part& part, std::string& out) {
  const auto write_header = [&](bool last, std::uint64_t length) {
    write_frame_header(std::exchange(opcode_, Opcode::continuation), last, length, out);
  };
  if (!part.header.empty()) {
    if (part.opcode != Opcode::continuation) opcode_ = part.opcode;
    // The last frame's length is known, since all that is held goes out with it.
    if (part.in_last_frame) write_header(true, held_ + part.frame_bytes);
  }
  const auto cleared = message_.feed(part.payload);
  held_ = held_ + part.payload.size() - cleared.size();
  if (!part.in_last_frame && !cleared.empty()) write_header(false, cleared.size());
  out += cleared;
  if (!part.ends_message()) return;
  out += message_.finish();
  held_ = 0;
}

}  // namespace postern

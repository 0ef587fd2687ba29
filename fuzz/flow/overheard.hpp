// The messages in the bytes that the proxy has sent to either side.
#pragma once

#include <nghttp2/nghttp2.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "wire/http1_reading.hpp"

namespace postern {

inline RequestHead inflate_head(nghttp2_hd_inflater* inflater, std::string_view block) {
  RequestHead head;
  for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
    nghttp2_nv field{};
    const auto used = nghttp2_hd_inflate_hd2(inflater, &field, &flags,
                                             reinterpret_cast<const std::uint8_t*>(block.data()),
                                             block.size(), 1);
    ensure(used >= 0, "an origin can decode our fields");
    block.remove_prefix(static_cast<std::size_t>(used));
    if ((flags & NGHTTP2_HD_INFLATE_EMIT) == 0) continue;
    const std::string_view name(reinterpret_cast<const char*>(field.name), field.namelen);
    const std::string_view value(reinterpret_cast<const char*>(field.value), field.valuelen);
    if (name == ":method") head.method = value;
    if (name == ":path") head.target = value;
    head.fields.add(name == ":authority" ? "host" : name, value);
  }
  nghttp2_hd_inflate_end_headers(inflater);
  return head;
}

inline std::vector<RequestHead> http2_requests_in(std::string_view frames) {
  nghttp2_hd_inflater* made = nullptr;
  ensure(nghttp2_hd_inflate_new(&made) == 0, "there is memory for HPACK");
  const CPtr<nghttp2_hd_inflater, nghttp2_hd_inflate_del> inflater(made);
  std::vector<RequestHead> heads;
  std::string block;
  for (ByteReader reader(frames); reader.has_more();) {
    const auto length = reader.number(3);
    const auto type = reader.u8();
    const auto flags = reader.u8();
    reader.bytes(4);
    const auto payload = reader.bytes(length);
    if (!reader.ok() || (type != NGHTTP2_HEADERS && type != NGHTTP2_CONTINUATION)) continue;
    block += payload;
    if ((flags & NGHTTP2_FLAG_END_HEADERS) == 0) continue;
    auto head = inflate_head(made, std::exchange(block, {}));
    if (!head.method.empty()) heads.push_back(std::move(head));
  }
  return heads;
}

inline std::vector<RequestHead> requests_in(std::string bytes) {
  if (bytes.starts_with(NGHTTP2_CLIENT_MAGIC)) {
    return http2_requests_in(std::string_view(bytes).substr(NGHTTP2_CLIENT_MAGIC_LEN));
  }
  std::vector<RequestHead> heads;
  while (!bytes.empty()) {
    auto request = read_in_pieces<RequestHead>(bytes, bytes.size());
    ensure(request.reason != Reason::bad_request, "an origin gets nothing malformed");
    if (!request.head) break;
    heads.push_back(*request.head);
    if (request.head->fields.find("upgrade")) break;
    bytes = std::move(request.rest);
  }
  return heads;
}

// Without their chunks' framing, which would hide a secret from a plain search.
inline std::vector<std::string> http1_reply_bodies_in(std::string bytes) {
  constexpr std::string_view established = "HTTP/1.1 200 Connection established\r\n\r\n";
  if (bytes.starts_with(established)) bytes.erase(0, established.size());
  std::vector<std::string> bodies;
  while (!bytes.empty()) {
    auto reply = read_in_pieces<ResponseHead>(bytes, bytes.size(), "GET");
    bodies.push_back(std::move(reply.body));
    bytes = std::move(reply.rest);
  }
  return bodies;
}

}  // namespace postern

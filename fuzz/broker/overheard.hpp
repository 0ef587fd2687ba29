// The messages in the bytes that the proxy has sent to either side.
#pragma once

#include <map>
#include <utility>

#include "proxy/core/c_ptr.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "proxy/wire/http/http2.hpp"
#include "wire/http1_reading.hpp"

namespace postern {

struct Http2Traffic {
  std::vector<Fields> blocks;
  std::map<std::uint32_t, std::string> bodies;  // by stream
  bool decodes = true;
};

inline bool inflate_fields(nghttp2_hd_inflater* inflater, std::string_view block, Fields& fields) {
  for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
    nghttp2_nv field{};
    const auto used = nghttp2_hd_inflate_hd2(inflater, &field, &flags,
                                             reinterpret_cast<const std::uint8_t*>(block.data()),
                                             block.size(), 1);
    if (used < 0) return false;
    block.remove_prefix(static_cast<std::size_t>(used));
    if ((flags & NGHTTP2_HD_INFLATE_EMIT) == 0) continue;
    fields.add({reinterpret_cast<const char*>(field.name), field.namelen},
               {reinterpret_cast<const char*>(field.value), field.valuelen});
  }
  nghttp2_hd_inflate_end_headers(inflater);
  return true;
}

inline Http2Traffic read_http2(std::string_view frames) {
  nghttp2_hd_inflater* made = nullptr;
  ensure(nghttp2_hd_inflate_new(&made) == 0, "there is memory for HPACK");
  const CPtr<nghttp2_hd_inflater, nghttp2_hd_inflate_del> inflater(made);
  Http2Traffic traffic;
  std::string block;
  for (ByteReader reader(frames); traffic.decodes && reader.has_more();) {
    const auto length = reader.number(3);
    const auto type = reader.u8();
    const auto flags = reader.u8();
    const auto stream = reader.number(4);
    const auto payload = reader.bytes(length);
    if (type == NGHTTP2_DATA) traffic.bodies[stream] += payload;
    if (!reader.ok() || (type != NGHTTP2_HEADERS && type != NGHTTP2_CONTINUATION)) continue;
    block += payload;
    if ((flags & NGHTTP2_FLAG_END_HEADERS) == 0) continue;
    traffic.decodes = inflate_fields(made, std::exchange(block, {}), traffic.blocks.emplace_back());
  }
  return traffic;
}

inline std::vector<RequestHead> http2_requests_in(std::string_view frames) {
  const auto traffic = read_http2(frames);
  ensure(traffic.decodes, "an origin can decode our fields");
  std::vector<RequestHead> heads;
  for (const Fields& fields : traffic.blocks) {
    const auto method = fields.find(":method");
    if (!method) continue;
    heads.push_back({.method = std::string(*method),
                     .target = std::string(fields.find(":path").value_or("")),
                     .fields = fields});
    heads.back().fields.add("host", fields.find(":authority").value_or(""));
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

inline bool http2_holds(std::string_view frames, std::string_view text) {
  const auto traffic = read_http2(frames);
  for (const Fields& fields : traffic.blocks) {
    for (const auto& [name, value] : fields) {
      if (name.contains(text) || value.contains(text)) return true;
    }
  }
  return std::ranges::any_of(traffic.bodies,
                             [text](const auto& body) { return body.second.contains(text); });
}

// Also where chunks, frames or HPACK would hide the text from a plain search.
inline bool holds(std::string bytes, std::string_view text) {
  if (bytes.contains(text)) return true;
  for (const std::string_view start :
       {"HTTP/1.1 200 Connection established\r\n\r\n", NGHTTP2_CLIENT_MAGIC}) {
    if (bytes.starts_with(start)) bytes.erase(0, start.size());
  }
  if (opens_with_settings(bytes)) return http2_holds(bytes, text);
  while (!bytes.empty()) {
    auto reply = read_in_pieces<ResponseHead>(bytes, bytes.size(), "GET");
    if (reply.body.contains(text)) return true;
    bytes = std::move(reply.rest);
  }
  return false;
}

}  // namespace postern

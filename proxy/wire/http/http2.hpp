// HTTP/2's field blocks to messages and back. nghttp2 has checked their syntax and their order.
#pragma once

#include <forward_list>
#include <string>
#include <vector>

#include <nghttp2/nghttp2.h>

#include "proxy/core/reason.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// Gathers one block. What comes of it can be written as HTTP/1.1 without changing its meaning.
class FieldBlock {
 public:
  // Past the limits of a head, fields are counted and not kept.
  void add(std::string_view name, std::string_view value);
  void mark_malformed() { malformed_ = true; }
  std::size_t decoded_bytes() const { return bytes_; }

  // `ends` says that the block ended its stream. A refused request keeps what could be read.
  Verdict<> take_request(bool ends, RequestHead& head);
  Verdict<ResponseHead> take_response(bool ends, bool answers_head);
  Verdict<Fields> take_trailers();

 private:
  Verdict<> check() const;

  RequestHead head_;  // a reply uses only its fields
  int status_ = 0;
  std::size_t bytes_ = 0;
  std::optional<std::size_t> cookie_at_;
  bool malformed_ = false;
};

// A head or trailers as nghttp2 takes them. It points into what it was made from.
class FieldList {
 public:
  FieldList(const RequestHead& head, std::string_view scheme);
  explicit FieldList(const ResponseHead& head);
  explicit FieldList(const Fields& trailers);

  const nghttp2_nv* data() const { return entries_.data(); }
  std::size_t size() const { return entries_.size(); }

 private:
  void add(std::string_view name, std::string_view value);
  void add_all(const Fields& fields, const Framing& framing, std::string_view unwanted);

  std::vector<nghttp2_nv> entries_;
  std::forward_list<std::string> made_;
};

// The frame that ends a connection.
std::string goaway_frame(std::int32_t last_stream, std::uint32_t code);
// Whether these first bytes from a server are HTTP/2's greeting.
bool opens_with_settings(std::string_view input);

// Whether the message is a gRPC call or its reply.
bool is_grpc(HttpVersion version, const Fields& fields);

}  // namespace postern

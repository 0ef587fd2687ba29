#include "proxy/wire/http/http2.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "proxy/wire/http/http1_head.hpp"

namespace postern {
namespace {

constexpr std::size_t usual_field_count = 12;

std::optional<std::uint64_t> declared_length(const Fields& fields) {
  const auto text = fields.find("content-length");
  return text ? parse_integer<std::uint64_t>(*text) : std::nullopt;
}

// Older releases of nghttp2 let through what would end a word of an HTTP/1 request line.
Verdict<> check_request_line(const RequestHead& head) {
  if (head.method.empty() || !std::ranges::all_of(head.method, http1::is_token_char)) {
    return refuse(Reason::bad_request, "the method is not a token");
  }
  if (head.method == "CONNECT") return {};
  if (head.scheme != "http" && head.scheme != "https") {
    return refuse(Reason::bad_request, ":scheme is neither http nor https");
  }
  if (!head.target.starts_with('/') && (head.target != "*" || head.method != "OPTIONS")) {
    return refuse(Reason::bad_request, ":path is not a path");
  }
  const auto is_unfit = [](unsigned char c) { return c <= ' ' || c == 0x7f || c == '#'; };
  if (std::ranges::any_of(head.target, is_unfit)) {
    return refuse(Reason::bad_request, ":path has a space, a control character or a fragment");
  }
  return {};
}

}  // namespace

void FieldBlock::add(std::string_view name, std::string_view value) {
  bytes_ += name.size() + value.size() + 4;
  Fields& fields = head_.fields;
  if (bytes_ > limits::head_bytes || fields.size() > limits::head_fields) return;
  if (name.starts_with(':')) {
    if (name == ":method") head_.method = value;
    if (name == ":scheme") head_.scheme = to_lower(value);
    if (name == ":authority") head_.authority = value;
    if (name == ":path") head_.target = value;
    if (name == ":status") status_ = parse_integer<int>(value).value_or(0);
    return;
  }
  value = trim(value);
  if (name == "cookie") {
    // HTTP/1 has one Cookie field, and a credential is looked for in the whole of it.
    if (cookie_at_) {
      fields.begin()[static_cast<std::ptrdiff_t>(*cookie_at_)].value.append("; ").append(value);
      return;
    }
    cookie_at_ = fields.size();
  }
  if (fields.empty()) fields.reserve(usual_field_count);
  fields.add(name, value);
}

Verdict<> FieldBlock::check() const {
  if (malformed_) {
    return refuse(Reason::bad_request, "a field is missing, or is one that HTTP/2 does not allow");
  }
  if (bytes_ > limits::head_bytes || head_.fields.size() > limits::head_fields) {
    return refuse(Reason::limit_exceeded, "the head has more than {} KiB or {} fields",
                  limits::head_bytes / limits::kib, limits::head_fields);
  }
  return {};
}

Verdict<> FieldBlock::take_request(bool ends, RequestHead& head) {
  auto checked = check();
  head = std::move(head_);
  head.version = HttpVersion::http2;
  if (!checked) return checked;
  if (const auto length = declared_length(head.fields)) {
    head.framing = {Framing::Kind::length, *length};
  } else if (!ends) {
    head.framing.kind = Framing::Kind::streamed;
  } else if (head.method == "POST" || head.method == "PUT" || head.method == "PATCH") {
    head.framing.kind = Framing::Kind::length;  // some HTTP/1 servers want to be told
  }
  return check_request_line(head);
}

Verdict<ResponseHead> FieldBlock::take_response(bool ends, bool answers_head) {
  if (auto checked = check(); !checked) return pass(checked);
  if (status_ < 100 || status_ == 101) {
    return refuse(Reason::bad_request, "HTTP/2 has no such status");
  }
  ResponseHead head{
      .status = status_, .version = HttpVersion::http2, .fields = std::move(head_.fields)};
  if (answers_head || status_ < 200 || status_ == 204 || status_ == 304) return head;
  const auto length = declared_length(head.fields).value_or(0);
  // In HTTP/1 only a chunked body can have trailers.
  const bool sized = ends || (length > 0 && !head.fields.find("trailer"));
  head.framing = sized ? Framing{Framing::Kind::length, length} : Framing{Framing::Kind::streamed};
  return head;
}

Verdict<Fields> FieldBlock::take_trailers() {
  if (auto checked = check(); !checked) return pass(checked);
  if (auto allowed = http1::check_trailer_names(head_.fields); !allowed) return pass(allowed);
  return std::move(head_.fields);
}

FieldList::FieldList(const RequestHead& head, std::string_view scheme) {
  entries_.reserve(head.fields.size() + 4);
  add(":method", head.method);
  add(":scheme", scheme);
  add(":authority", head.authority);
  add(":path", head.target);
  add_all(head.fields, head.framing, "host");
}

FieldList::FieldList(const ResponseHead& head) {
  entries_.reserve(head.fields.size() + 1);
  add(":status", made_.emplace_front(std::to_string(head.status)));
  const bool never_sized = head.status < 200 || head.status == 204;
  add_all(head.fields, head.framing, never_sized ? "content-length" : "te");
}

FieldList::FieldList(const Fields& trailers) {
  add_all(trailers, {}, "te");
}

void FieldList::add(std::string_view name, std::string_view value) {
  const auto ends_line = [](char c) { return c == '\r' || c == '\n' || c == '\0'; };
  if (std::ranges::any_of(value, ends_line)) {
    // As in HTTP/1, text that no parser has seen can't start a line of its own further on.
    std::string& mended = made_.emplace_front(value);
    std::ranges::replace_if(mended, ends_line, ' ');
    value = trim(mended);
  }
  const auto octets = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.empty() ? "" : text.data()));
  };
  entries_.push_back({octets(name), octets(value), name.size(), value.size(), 0});
}

void FieldList::add_all(const Fields& fields, const Framing& framing, std::string_view unwanted) {
  for (const Field& field : fields) {
    if (equals_ignoring_case(field.name, unwanted) ||
        equals_ignoring_case(field.name, "transfer-encoding"))
      continue;
    const bool wrong_length = framing.kind == Framing::Kind::length &&
                              equals_ignoring_case(field.name, "content-length") &&
                              parse_integer<std::uint64_t>(field.value) != framing.length;
    add(field.name,
        wrong_length ? made_.emplace_front(std::to_string(framing.length)) : field.value);
  }
}

std::string goaway_frame(std::int32_t last_stream, std::uint32_t code) {
  std::string frame{0, 0, 8, NGHTTP2_GOAWAY, 0, 0, 0, 0, 0};
  append_number(static_cast<std::uint32_t>(last_stream), 4, frame);
  append_number(code, 4, frame);
  return frame;
}

bool opens_with_settings(std::string_view input) {
  constexpr std::string_view after_length("\x04\0\0\0\0\0", 6);
  return input.size() >= 9 && input.front() == 0 && input.substr(3).starts_with(after_length);
}

bool is_grpc(HttpVersion version, const Fields& fields) {
  if (version != HttpVersion::http2) return false;
  const auto type = fields.find("content-type").value_or("");
  return type.substr(0, type.find_first_of("+;")) == "application/grpc";
}

}  // namespace postern

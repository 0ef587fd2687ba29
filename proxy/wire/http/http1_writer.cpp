#include <span>

#include "proxy/core/text.hpp"
#include "proxy/wire/http/http1.hpp"
#include "proxy/wire/http/http1_head.hpp"

namespace postern {
namespace {

using http1::line_end;

constexpr std::string_view content_length = "Content-Length";
constexpr std::string_view transfer_encoding = "Transfer-Encoding";

// Text that no parser has seen, such as a credential, must not be able to start a line of its own.
// RFC 9110, section 5.5, allows a space in the place of these bytes.
void write_line(std::string_view start, std::string_view separator, std::string_view text,
                std::string& out) {
  append_all(out, {start, separator, text, line_end});
  const auto written = std::span(out).last(text.size() + line_end.size()).first(text.size());
  for (char& c : written) {
    if (static_cast<unsigned char>(c) <= '\r' && (c == '\r' || c == '\n' || c == '\0')) c = ' ';
  }
}

void write_field(std::string_view name, std::string_view value, std::string& out) {
  write_line(name, ": ", value, out);
}

// Makes room once, for the fields and whatever else a head is likely to need.
void reserve(const Fields& fields, std::size_t start_line, std::string& out) {
  std::size_t size = start_line + 96;
  for (const auto& field : fields) size += field.name.size() + field.value.size() + 4;
  out.reserve(out.size() + size);
}

// The name of the one field that declares this framing, or nothing.
std::string_view name_for(const Framing& framing) {
  if (framing.kind == Framing::Kind::length) return content_length;
  return framing.kind == Framing::Kind::streamed ? transfer_encoding : std::string_view();
}

std::string value_for(const Framing& framing) {
  return framing.kind == Framing::Kind::length ? std::to_string(framing.length) : "chunked";
}

bool agrees(std::string_view value, const Framing& framing) {
  return framing.kind == Framing::Kind::length
             ? parse_integer<std::uint64_t>(value) == framing.length
             : equals_ignoring_case(value, "chunked");
}

void write_framed_fields(const Fields& fields, const Framing& framing, std::string& out) {
  auto owed = name_for(framing);
  for (const auto& [name, value] : fields) {
    if (!equals_ignoring_case(name, content_length) &&
        !equals_ignoring_case(name, transfer_encoding)) {
      write_field(name, value, out);
    } else if (equals_ignoring_case(name, owed)) {
      write_field(name, agrees(value, framing) ? value : value_for(framing), out);
      owed = {};
    }
  }
  if (!owed.empty()) write_field(owed, value_for(framing), out);
  out += line_end;
}

void write_fields(const Fields& fields, std::string& out) {
  for (const auto& [name, value] : fields) write_field(name, value, out);
  out += line_end;
}

}  // namespace

void write_head(const RequestHead& head, std::string& out) {
  reserve(head.fields, head.target.size() + head.authority.size(), out);
  append_all(out, {head.method, " ", head.method == "CONNECT" ? head.authority : head.target,
                   " HTTP/1.1\r\n"});
  if (!head.fields.find("host")) write_field("Host", head.authority, out);
  // A length of zero agrees with having no body, and some servers want it on a POST.
  const bool says_empty =
      head.framing.kind == Framing::Kind::none && head.fields.find(content_length) == "0";
  write_framed_fields(head.fields, says_empty ? Framing{Framing::Kind::length} : head.framing, out);
}

void write_head(const ResponseHead& head, std::string& out) {
  reserve(head.fields, head.phrase.size(), out);
  out += "HTTP/1.1 ";
  write_line(std::to_string(head.status), " ", head.phrase, out);
  if (head.framing.kind == Framing::Kind::none) {
    write_fields(head.fields, out);
  } else {
    write_framed_fields(head.fields, head.framing, out);
  }
}

std::string chunk_start(std::size_t size) {
  return fmt::format("{:x}\r\n", size);
}

std::string last_chunk(const Fields& trailers) {
  std::string out = "0\r\n";
  write_fields(trailers, out);
  return out;
}

}  // namespace postern

// Beast checks the syntax of start lines and fields. It only ever sees a whole section and never a
// body, because its reading of folded lines, chunks and trailers is lenient and varies by release.
#include "proxy/wire/http/http1_head.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <boost/beast/http/basic_parser.hpp>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern::http1 {
namespace {

namespace http = boost::beast::http;
using BeastText = boost::beast::string_view;
using BeastError = boost::beast::error_code;

constexpr std::size_t spare_fields = 2;  // so that adding a credential moves nothing

std::unexpected<Refusal> malformed(std::string_view cause) {
  return refuse(Reason::bad_request, "{}", cause);
}

std::string_view describe(const BeastError& error) {
  if (error == http::error::bad_method) return "the method is not a token followed by one space";
  if (error == http::error::bad_target) return "the target is empty or has a control character";
  if (error == http::error::bad_version) return "the first line is not HTTP/1.0 or HTTP/1.1";
  if (error == http::error::bad_field) return "a field name is not a token followed by a colon";
  if (error == http::error::bad_value) return "a field value has a character that it can't have";
  if (error == http::error::bad_line_ending) return "a line has a CR without an LF";
  if (error == http::error::bad_content_length || error == http::error::multiple_content_length ||
      error == http::error::bad_transfer_encoding) {
    return "the body's length is ambiguous: send one Content-Length, or Transfer-Encoding: chunked";
  }
  return "the head is malformed";
}

// What Beast found. The views point into the text that it was given.
struct Syntax {
  std::string_view method;
  std::string_view target;
  HttpVersion version = HttpVersion::http11;
  std::size_t hosts = 0;
  std::size_t framing_fields = 0;
  std::optional<std::string_view> content_length;
  std::optional<std::string_view> transfer_encoding;
};

template <bool is_request>
class SyntaxReader final : public http::basic_parser<is_request> {
 public:
  static Verdict<Syntax> read(Section section, Fields& fields) {
    SyntaxReader reader(fields);
    reader.header_limit(2 * limits::head_bytes);  // the caller has applied the real limit
    reader.skip(true);
    fields.reserve(section.field_count + spare_fields);
    BeastError error;
    const auto text = section.text;
    const auto used = reader.put(boost::asio::const_buffer(text.data(), text.size()), error);
    if (error || used != text.size()) return malformed(describe(error));
    return reader.syntax_;
  }

 private:
  explicit SyntaxReader(Fields& fields) : fields_(fields) {}

  static std::string_view view(BeastText text) { return {text.data(), text.size()}; }
  void set_version(int version) {
    syntax_.version = version == 10 ? HttpVersion::http10 : HttpVersion::http11;
  }

  void on_request_impl(http::verb, BeastText method, BeastText target, int version,
                       BeastError&) override {
    syntax_.method = view(method);
    syntax_.target = view(target);
    set_version(version);
  }

  void on_response_impl(int, BeastText, int, BeastError&) override {}

  void on_field_impl(http::field known, BeastText name, BeastText value, BeastError&) override {
    fields_.add(view(name), view(value));
    if (known == http::field::host) {
      ++syntax_.hosts;
    } else if (known == http::field::content_length) {
      ++syntax_.framing_fields;
      syntax_.content_length = view(value);
    } else if (known == http::field::transfer_encoding) {
      ++syntax_.framing_fields;
      syntax_.transfer_encoding = view(value);
    }
  }

  // Only later Boost releases declare this one, so it can't say `override`.
  void on_trailer_field_impl(http::field, BeastText, BeastText, BeastError&) {}
  void on_header_impl(BeastError&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, BeastError&) override {}
  std::size_t on_body_impl(BeastText, BeastError&) override { return 0; }
  void on_chunk_header_impl(std::uint64_t, BeastText, BeastError&) override {}
  std::size_t on_chunk_body_impl(std::uint64_t, BeastText, BeastError&) override { return 0; }
  void on_finish_impl(BeastError&) override {}

  Fields& fields_;
  Syntax syntax_;
};

// What the fields declare: `none` if they declare nothing.
Verdict<Framing> declared_framing(const Syntax& syntax) {
  if (syntax.framing_fields > 1) return malformed(describe(http::error::multiple_content_length));
  if (syntax.transfer_encoding) {
    if (syntax.version == HttpVersion::http10) {
      return malformed("HTTP/1.0 has no Transfer-Encoding");
    }
    if (!equals_ignoring_case(*syntax.transfer_encoding, "chunked")) {
      return malformed("the only Transfer-Encoding that can be used is chunked");
    }
    return Framing{Framing::Kind::streamed};
  }
  if (!syntax.content_length) return Framing{};
  const auto length = parse_integer<std::uint64_t>(*syntax.content_length);
  if (!length || !std::in_range<std::int64_t>(*length)) {
    return malformed("Content-Length is not one decimal number in range");
  }
  return Framing{Framing::Kind::length, *length};
}

Verdict<> read_authority(std::string_view authority, RequestHead& head) {
  if (authority.contains('@')) {
    return malformed("the target has a user name or password; use an Authorization field");
  }
  const auto fits = [](char c) {
    return is_alnum(c) || static_cast<unsigned char>(c) >= 0x80 ||
           std::string_view("-._:[]").contains(c);
  };
  if (authority.empty() || !std::ranges::all_of(authority, fits)) {
    return malformed("the target does not name a host and port");
  }
  head.authority = authority;
  return {};
}

Verdict<> read_absolute_target(std::string_view target, RequestHead& head) {
  constexpr std::string_view separator = "://";
  const auto scheme_end = target.find(separator);
  head.scheme = to_lower(target.substr(0, scheme_end));
  if (scheme_end == std::string_view::npos || (head.scheme != "http" && head.scheme != "https")) {
    return malformed("the target is neither a path nor an http or https URL");
  }
  target.remove_prefix(scheme_end + separator.size());
  const auto authority = target.substr(0, target.find_first_of("/?"));
  target.remove_prefix(authority.size());
  if (!target.starts_with('/')) head.target = "/";
  head.target += target;
  return read_authority(authority, head);
}

Verdict<> read_target(std::string_view target, RequestHead& head) {
  if (target.contains('#')) return malformed("the target has a fragment; write # as %23");
  if (head.method == "CONNECT") return read_authority(target, head);
  if (target.starts_with('/') || (target == "*" && head.method == "OPTIONS")) {
    head.target = target;
    return {};
  }
  return read_absolute_target(target, head);
}

// A reader that merges trailers into the head would take these for framing, routing or identity.
constexpr auto head_only_fields = std::to_array<std::string_view>(
    {"Authorization", "Connection", "Content-Length", "Cookie", "Host", "Keep-Alive",
     "Proxy-Authorization", "Proxy-Connection", "TE", "Trailer", "Transfer-Encoding", "Upgrade"});

}  // namespace

Verdict<> read_request_head(Section section, RequestHead& head) {
  auto syntax = SyntaxReader<true>::read(section, head.fields);
  if (!syntax) return pass(syntax);
  auto framing = declared_framing(*syntax);
  if (!framing) return pass(framing);
  head.method = syntax->method;
  head.version = syntax->version;
  head.framing = *framing;

  const bool is_connect = head.method == "CONNECT";
  if (is_connect && framing->has_body()) return malformed("CONNECT can't have a body");
  if (syntax->hosts > 1) return malformed("the request has more than one Host field");
  if (syntax->hosts == 0 && head.version == HttpVersion::http11 && !is_connect) {
    return malformed("the request has no Host field");
  }
  return read_target(syntax->target, head);
}

Verdict<> read_trailers(Section section, Fields& trailers) {
  if (section.field_count == 0) return {};
  const std::string as_head = std::string("HTTP/1.1 200 \r\n").append(section.text);
  auto syntax = SyntaxReader<false>::read({as_head, section.field_count}, trailers);
  if (!syntax) return pass(syntax);
  return check_trailer_names(trailers);
}

bool is_head_only(std::string_view name) {
  const auto is_it = [name](std::string_view one) { return equals_ignoring_case(one, name); };
  return std::ranges::any_of(head_only_fields, is_it);
}

Verdict<> check_trailer_names(const Fields& trailers) {
  for (const auto name : head_only_fields) {
    if (trailers.find(name)) return refuse(Reason::bad_request, "{} can't be a trailer", name);
  }
  return {};
}

}  // namespace postern::http1

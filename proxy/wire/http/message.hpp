// HTTP messages in the form that every version shares. Policy, injection and masking work on this,
// and what goes to the other side is written from it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace postern {

struct Field {
  std::string name;
  std::string value;
  bool operator==(const Field&) const = default;
};

// Header or trailer fields, in the order and letter case in which they came. Names are looked up
// without regard to case.
class Fields {
 public:
  void add(std::string_view name, std::string_view value);
  // Changes the first field of that name in place and drops the others, or adds one.
  void set(std::string_view name, std::string_view value);
  void erase(std::string_view name);
  template <class Predicate>
  void erase_if(Predicate unwanted) {
    std::erase_if(fields_, unwanted);
  }
  void reserve(std::size_t count) { fields_.reserve(count); }

  std::optional<std::string_view> find(std::string_view name) const;  // the first
  std::size_t count(std::string_view name) const;
  // The trimmed, non-empty items of every comma-separated field of that name.
  std::vector<std::string_view> items(std::string_view name) const;
  bool has_item(std::string_view name, std::string_view item) const;  // ignoring case

  auto begin() { return fields_.begin(); }
  auto end() { return fields_.end(); }
  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }
  bool empty() const { return fields_.empty(); }
  std::size_t size() const { return fields_.size(); }
  bool operator==(const Fields&) const = default;

 private:
  std::vector<Field> fields_;
};

enum class HttpVersion { http10, http11, http2 };

// How the end of the body is known.
struct Framing {
  enum class Kind {
    none,         // no body, whatever the fields say (a reply to HEAD, 204, 304)
    length,       // `length` bytes
    streamed,     // marked by the protocol: chunks or DATA frames; trailers may follow
    until_close,  // HTTP/1 replies only
  };
  Kind kind = Kind::none;
  std::uint64_t length = 0;

  bool has_body() const { return kind != Kind::none && (kind != Kind::length || length > 0); }
  bool is_length_of(std::uint64_t bytes) const { return kind == Kind::length && length == bytes; }
  bool operator==(const Framing&) const = default;
};

struct RequestHead {
  std::string method;
  std::string scheme;     // lower case; empty unless the request named one
  std::string authority;  // from an absolute URL, CONNECT or `:authority`; Host stays in `fields`
  std::string target;     // path and query byte for byte, or `*`; empty for CONNECT
  HttpVersion version = HttpVersion::http11;
  Fields fields;
  Framing framing;

  std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
  std::string_view query() const;  // without its `?`
  bool operator==(const RequestHead&) const = default;
};

struct ResponseHead {
  int status = 0;
  std::string phrase;
  HttpVersion version = HttpVersion::http11;
  Fields fields;
  Framing framing;

  bool is_interim() const { return status < 200 && status != 101; }
  bool operator==(const ResponseHead&) const = default;
};

// The usual words for a status, such as `Not Found`.
std::string_view phrase_of(int status);

// Whether an HTTP/1 connection may carry another message after this one.
bool keeps_alive(HttpVersion version, const Fields& fields);

// Drops Connection, the fields that it names, Keep-Alive, Proxy-*, Upgrade, HTTP2-Settings, and
// everything in TE but `trailers`. Host and the framing fields stay even if Connection names them.
void strip_hop_by_hop(Fields& fields);

}  // namespace postern

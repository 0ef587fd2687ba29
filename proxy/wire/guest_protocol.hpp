// What postern-guest and the host say on one vsock connection, which carries one TCP connection.
//
// The guest opens with a hello. Then both sides send frames: a two-byte length and that many bytes.
// An empty frame is the sender's half-close, which Firecracker's vsock would not carry. A
// connection that closes without one has been reset. Numbers are big-endian.
//
// postern-guest includes this, so it is all in the header.
#pragma once

#include <array>

#include "proxy/core/result.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern::guest_protocol {

inline constexpr std::uint32_t default_vsock_port = 1022;

// Neither HTTP nor SOCKS starts with its first byte, so one socket serves all three.
inline constexpr std::string_view magic = "\xf0PG";
inline constexpr std::uint8_t version = 1;
inline constexpr std::size_t hello_bytes = 11;  // magic, version, service, IPv4 address, port
inline constexpr std::size_t frame_header_bytes = 2;
inline constexpr std::size_t max_frame_bytes = 0xffff;

enum class Service : std::uint8_t {
  captured = 1,  // a connection to `address` and `port`
  dns = 2,       // DNS as over TCP
  proxy = 3,     // HTTP proxy or SOCKS5
};

struct Hello {
  Service service;
  std::uint32_t address = 0;
  std::uint16_t port = 0;
};

inline std::string write_hello(const Hello& hello) {
  std::string bytes(magic);
  append_number(version, 1, bytes);
  append_number(static_cast<std::uint8_t>(hello.service), 1, bytes);
  append_number(hello.address, 4, bytes);
  append_number(hello.port, 2, bytes);
  return bytes;
}

// Reads the first `hello_bytes`.
inline Result<Hello> parse_hello(std::string_view untrusted) {
  ByteReader reader(untrusted);
  if (reader.bytes(magic.size()) != magic) return fail("this is not postern-guest's protocol");
  const unsigned spoken = reader.u8();
  const Hello hello{static_cast<Service>(reader.u8()), reader.number(4), reader.u16()};
  if (!reader.ok()) return fail("postern-guest's hello is cut short");
  if (spoken != version) {
    return fail("postern-guest speaks version {}, and this daemon version {}", spoken,
                unsigned{version});
  }
  const bool sound = hello.service == Service::captured
                         ? hello.port != 0
                         : (hello.service == Service::dns || hello.service == Service::proxy) &&
                               hello.address == 0 && hello.port == 0;
  if (!sound) return fail("postern-guest's hello names no service");
  return hello;
}

constexpr std::array<char, frame_header_bytes> frame_header(std::size_t length) {
  return {static_cast<char>(length >> 8U), static_cast<char>(length)};
}

// Holds no bytes, however long a frame is.
class FrameReader {
 public:
  // Takes bytes off the front of `input`, and gives those that are payload. Gives nothing once
  // `input` is used up or the stream has ended.
  std::string_view next(std::string_view& input) {
    while (!ended_ && header_missing_ > 0 && !input.empty()) {
      remaining_ = remaining_ << 8U | static_cast<unsigned char>(input.front());
      input.remove_prefix(1);
      ended_ = --header_missing_ == 0 && remaining_ == 0;
    }
    if (ended_ || header_missing_ > 0) return {};
    const auto payload = input.substr(0, remaining_);
    input.remove_prefix(payload.size());
    remaining_ -= payload.size();
    if (remaining_ == 0) header_missing_ = frame_header_bytes;
    return payload;
  }

  bool ended() const { return ended_; }

 private:
  std::size_t header_missing_ = frame_header_bytes;
  std::size_t remaining_ = 0;
  bool ended_ = false;
};

}  // namespace postern::guest_protocol

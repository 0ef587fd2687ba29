#include "proxy/wire/client_hello.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

constexpr std::string_view record_start = "\x16\x03";  // a handshake, in some version of TLS
constexpr std::size_t record_header_bytes = 5;
constexpr std::size_t max_record_bytes = 16 * limits::kib;
// Records are walked again whenever more arrives, so their number bounds the work on slow input.
constexpr std::size_t max_records = 512;
constexpr std::size_t message_header_bytes = 4;
constexpr std::uint8_t client_hello_type = 1;
constexpr std::size_t version_and_random_bytes = 2 + 32;

namespace extension {
constexpr std::uint16_t server_name = 0;
constexpr std::uint16_t alpn = 16;
constexpr std::uint16_t encrypted_hello = 0xfe0d;
constexpr std::uint16_t encrypted_name = 0xffce;  // the draft that came before ECH
}  // namespace extension

std::unexpected<Refusal> malformed(std::string_view cause) {
  return refuse(Reason::bad_request, "the TLS ClientHello is refused: {}", cause);
}

std::unexpected<Refusal> too_large() {
  return refuse(Reason::limit_exceeded, "the TLS ClientHello takes over {} bytes or {} records",
                limits::client_hello_bytes, max_records);
}

// The payload of the record at `offset`, once all of it is there.
Verdict<std::optional<std::string_view>> record_at(std::string_view input, std::size_t offset) {
  ByteReader reader(input.substr(offset));
  if (!record_start.starts_with(input.substr(offset, record_start.size()))) {
    return malformed("a record is not a TLS handshake record");
  }
  reader.bytes(record_start.size() + 1);
  const std::size_t size = reader.u16();
  if (!reader.ok()) return std::nullopt;
  if (size == 0 || size > max_record_bytes) return malformed("a record is empty or too long");
  if (offset + record_header_bytes + size > limits::client_hello_bytes) return too_large();
  const auto payload = reader.bytes(size);
  if (!reader.ok()) return std::nullopt;
  return payload;
}

// The length of the records that carry the first handshake message, once all of them are there.
Verdict<std::optional<std::size_t>> measure_records(std::string_view input) {
  std::string header;  // of the message; even this may be split
  std::size_t offset = 0;
  std::size_t carried = 0;
  for (std::size_t count = 0; count < max_records; ++count) {
    auto payload = record_at(input, offset);
    if (!payload) return pass(payload);
    if (!*payload) return std::nullopt;
    offset += record_header_bytes + (*payload)->size();
    carried += (*payload)->size();
    header += (*payload)->substr(0, message_header_bytes - header.size());

    ByteReader reader(header);
    if (reader.u8() != client_hello_type) return malformed("another message comes first");
    const std::size_t wanted = message_header_bytes + reader.number(3);
    if (!reader.ok()) continue;
    if (wanted > limits::client_hello_bytes) return too_large();
    if (carried > wanted) return malformed("its last record holds a second message");
    if (carried == wanted) return offset;
  }
  return too_large();
}

std::string join_payloads(std::string_view records) {
  std::string message;
  message.reserve(records.size());
  for (ByteReader reader(records); reader.has_more();) {
    reader.bytes(record_start.size() + 1);
    message += reader.counted(2);
  }
  return message;
}

Verdict<> read_server_name(ByteReader data, ClientHello& hello) {
  ByteReader list(data.counted(2));
  const auto type = list.u8();
  const auto name = list.counted(2);
  if (!data.read_exactly() || !list.read_exactly() || type != 0) {
    return malformed("it does not hold exactly one server name");
  }
  // An origin would not map Unicode to the name that was judged.
  if (std::ranges::any_of(name, [](unsigned char c) { return c >= 0x80; })) {
    return malformed("the server name is not ASCII");
  }
  auto host = Host::parse(name);
  if (!host) return malformed(host.error().message);
  hello.server_name = std::move(*host);
  return {};
}

Verdict<> read_alpn(ByteReader data, ClientHello& hello) {
  ByteReader list(data.counted(2));
  do {
    const auto protocol = list.counted(1);
    if (protocol.empty() || !data.read_exactly()) return malformed("its ALPN list is malformed");
    hello.alpn.emplace_back(protocol);
  } while (list.has_more());
  return {};
}

Verdict<> read_extensions(ByteReader list, ClientHello& hello) {
  std::vector<std::uint16_t> types;
  while (list.has_more()) {
    const auto type = list.u16();
    const ByteReader data(list.counted(2));
    if (!list.ok()) return malformed("an extension is cut short");
    types.push_back(type);
    Verdict<> read;
    if (type == extension::server_name) read = read_server_name(data, hello);
    if (type == extension::alpn) read = read_alpn(data, hello);
    if (!read) return read;
    hello.has_ech |= type == extension::encrypted_hello || type == extension::encrypted_name;
  }
  std::ranges::sort(types);
  if (std::ranges::adjacent_find(types) != types.end()) return malformed("an extension repeats");
  return {};
}

}  // namespace

Verdict<std::optional<ClientHello>> parse_client_hello(std::string_view input) {
  auto length = measure_records(input);
  if (!length) return pass(length);
  if (!*length) return std::nullopt;

  const auto message = join_payloads(input.substr(0, **length));
  ByteReader reader(message);
  reader.bytes(message_header_bytes + version_and_random_bytes);
  reader.counted(1);  // session
  reader.counted(2);  // cipher suites
  reader.counted(1);  // compression methods
  const auto extensions = reader.has_more() ? reader.counted(2) : std::string_view();
  if (!reader.read_exactly()) return malformed("its lengths do not add up");

  ClientHello hello{.length = **length};
  if (auto read = read_extensions(ByteReader(extensions), hello); !read) return pass(read);
  return hello;
}

}  // namespace postern

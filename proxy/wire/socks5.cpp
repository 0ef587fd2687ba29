#include "proxy/wire/socks5.hpp"

#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

using Step = Socks5Handshake::Step;

constexpr char socks_version = 5;
constexpr char login_version = 1;
constexpr std::uint8_t connect_command = 1;

namespace method {
constexpr char open = 0;
constexpr char password = 2;
constexpr char none_fits = '\xff';
}  // namespace method

enum class AddressType : std::uint8_t { ipv4 = 1, name = 3, ipv6 = 4 };

enum class Code : char {
  success = 0,
  general_failure = 1,
  not_allowed = 2,
  host_unreachable = 4,
  connection_refused = 5,
  unsupported_command = 7,
  unsupported_address = 8,
};

// The bound address is all zeros: the sandbox has no need to learn the host's.
std::string reply_with(Code code) {
  return {socks_version, static_cast<char>(code), 0, 1, 0, 0, 0, 0, 0, 0};
}

Step refused(const ByteReader& reader, std::string reply, std::string_view cause) {
  return {reader.position(), std::move(reply), refuse(Reason::bad_request, "{}", cause)};
}

Step read_greeting(ByteReader reader, bool needs_password) {
  const std::string no_method{socks_version, method::none_fits};
  if (reader.u8() != socks_version) return refused(reader, no_method, "this is not SOCKS5");
  const auto offered = reader.counted(1);
  if (!reader.ok()) return {};
  if (!needs_password && offered.contains(method::open)) {
    return {reader.position(), {socks_version, method::open}};
  }
  if (offered.contains(method::password)) {
    return {reader.position(), {socks_version, method::password}};
  }
  return refused(reader, no_method,
                 needs_password ? "this listener needs a password, and the client offered none"
                                : "the client offered no SOCKS login method that Postern has");
}

Step read_login(ByteReader reader, const Secret* password) {
  const std::string rejected{login_version, 1};
  if (reader.u8() != login_version) return refused(reader, rejected, "the login is malformed");
  reader.counted(1);  // the user name
  const auto given = reader.counted(1);
  if (!reader.ok()) return {};
  if (password && !password->equals(given)) {
    Step step = refused(reader, rejected, "the listener's password is wrong");
    step.wrong_password = true;
    return step;
  }
  return {reader.position(), {login_version, 0}};
}

Result<Host> read_host(ByteReader& reader, AddressType type) {
  if (type == AddressType::name) return Host::parse(reader.counted(1));
  if (type == AddressType::ipv4) return Host(IpAddress::from_v4(reader.number(4)));
  IpAddress::Bytes bytes{};
  for (auto& byte : bytes) byte = reader.u8();
  return Host(IpAddress(bytes));
}

Step read_request(ByteReader reader) {
  const auto failure = reply_with(Code::general_failure);
  if (reader.u8() != socks_version) return refused(reader, failure, "this is not SOCKS5");
  const auto command = reader.u8();
  reader.u8();  // reserved
  const auto type = static_cast<AddressType>(reader.u8());
  if (!reader.ok()) return {};
  if (type != AddressType::ipv4 && type != AddressType::name && type != AddressType::ipv6) {
    return refused(reader, reply_with(Code::unsupported_address), "the address type is unknown");
  }
  auto host = read_host(reader, type);
  const auto port = reader.u16();
  if (!reader.ok()) return {};
  if (command != connect_command) {
    return refused(reader, reply_with(Code::unsupported_command),
                   "SOCKS BIND and UDP are not served, only CONNECT");
  }
  if (!host) return refused(reader, failure, host.error().message);
  if (port == 0) return refused(reader, failure, "0 is not a port from 1 to 65535");
  return {reader.position(), {}, Destination{std::move(*host), port}};
}

}  // namespace

Socks5Handshake::Step Socks5Handshake::next(std::string_view input) {
  if (input.empty()) return {};
  const ByteReader reader(input);
  if (stage_ == Stage::request) return read_request(reader);

  const bool greeting = stage_ == Stage::greeting;
  auto step =
      greeting ? read_greeting(reader, password_ != nullptr) : read_login(reader, password_);
  if (step.consumed > 0 && !step.outcome) {
    stage_ = greeting && step.reply.back() == method::password ? Stage::login : Stage::request;
  }
  return step;
}

std::string socks5_reply(Reason reason) {
  if (reason == Reason::dns_failed) return reply_with(Code::host_unreachable);
  if (reason == Reason::connect_failed) return reply_with(Code::connection_refused);
  const auto kind = kind_of(reason);
  if (kind == ReasonKind::allowed) return reply_with(Code::success);
  return reply_with(kind == ReasonKind::failure ? Code::general_failure : Code::not_allowed);
}

}  // namespace postern

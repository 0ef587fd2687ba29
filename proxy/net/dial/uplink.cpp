#include "proxy/net/dial/uplink.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/net/dial/connector.hpp"
#include "proxy/net/http/http1_io.hpp"
#include "proxy/policy/address_guard.hpp"

namespace postern {
namespace {

Task<Result<>> ask_by_connect(Stream& stream, const ParentProxy& parent,
                              const Destination& destination) {
  RequestHead request{.method = "CONNECT", .authority = destination.to_string()};
  const Secret login = proxy_authorization(parent);
  if (!login.empty()) request.fields.add("Proxy-Authorization", login.reveal());
  std::string text;
  write_head(request, text);
  stream.send(text);
  wipe(text);

  Http1Reader<ResponseHead> reader(stream, "CONNECT");
  const auto reply = co_await reader.read_head();
  if (!reply) co_return fail("its reply can't be read: {}", reply.error().detail);
  if (reply->status == 407) co_return fail("it wants another user name or password (407)");
  if (reply->status / 100 != 2) co_return fail("it answered {}", reply->status);
  co_return {};
}

Task<Result<std::string>> take_socks_bytes(Stream& stream, std::size_t count) {
  while (stream.input().size() < count) {
    const auto received = co_await stream.receive();
    if (received != Received::data) co_return fail("it closed the connection");
  }
  std::string bytes(stream.input().view().substr(0, count));
  stream.input().consume(count);
  co_return bytes;
}

std::string with_length_byte(std::string_view text) {
  return std::string(1, static_cast<char>(text.size())).append(text);
}

Task<Result<>> log_in_by_socks(Stream& stream, const ParentProxy& parent) {
  constexpr std::size_t longest = 255;
  if (parent.user.size() > longest || parent.password.reveal().size() > longest) {
    co_return fail("SOCKS takes a user name and a password of up to 255 bytes");
  }
  const std::string methods = parent.user.empty() ? std::string{0} : std::string{0, 2};
  stream.send("\x05" + with_length_byte(methods));
  auto choice = co_await take_socks_bytes(stream, 2);
  if (!choice) co_return pass(choice);
  if ((*choice)[0] != 5) co_return fail("it does not speak SOCKS5");
  if (!methods.contains((*choice)[1])) co_return fail("it wants a user name and password");
  if ((*choice)[1] == 0) co_return {};
  stream.send("\x01" + with_length_byte(parent.user) + with_length_byte(parent.password.reveal()));
  auto status = co_await take_socks_bytes(stream, 2);
  if (!status) co_return pass(status);
  if ((*status)[1] != 0) co_return fail("it wants another user name or password");
  co_return {};
}

std::string socks_connect_request(const Destination& destination) {
  std::string request{5, 1, 0};
  if (const auto* address = destination.host.address()) {
    request += address->is_v4() ? '\x01' : '\x04';
    request.append(address->bytes().begin() + (address->is_v4() ? 12 : 0), address->bytes().end());
  } else {
    request += "\x03" + with_length_byte(destination.host.to_string());
  }
  request += static_cast<char>(destination.port >> 8U);
  return request += static_cast<char>(destination.port);
}

Task<Result<>> ask_by_socks(Stream& stream, const ParentProxy& parent,
                            const Destination& destination) {
  auto logged_in = co_await log_in_by_socks(stream, parent);
  if (!logged_in) co_return logged_in;
  stream.send(socks_connect_request(destination));
  // Version, code, a reserved byte, the bound address's type, and its first byte.
  auto start = co_await take_socks_bytes(stream, 5);
  if (!start) co_return pass(start);
  const auto byte = [&start](std::size_t at) { return static_cast<unsigned char>((*start)[at]); };
  if (byte(1) != 0) co_return fail("it answered with SOCKS code {}", byte(1));
  const std::size_t address_rest = byte(3) == 1 ? 3 : byte(3) == 4 ? 15 : byte(4);
  auto rest = co_await take_socks_bytes(stream, address_rest + 2);
  if (!rest) co_return pass(rest);
  co_return {};
}

std::unexpected<Error> blame_parent(const ParentProxy& parent, std::string_view cause) {
  return fail("the parent proxy {}: {}", parent.address.to_string(), cause);
}

}  // namespace

const ParentProxy* parent_for(const NetworkSettings& network, const Destination& destination,
                              Cargo cargo) {
  const auto& proxies = network.parent_proxies;
  const auto& parent = cargo == Cargo::plain_http ? proxies.for_plain_http : proxies.for_the_rest;
  if (!parent) return nullptr;
  const auto* address = destination.host.address();
  const std::string name = destination.host.to_string();
  const bool is_local = address != nullptr ? non_public_kind(*address).has_value()
                                           : name == "localhost" || name.ends_with(".localhost");
  const auto excepts = [&](const DirectPattern& pattern) { return pattern.covers(destination); };
  if (is_local || network.hosts.contains(name) || std::ranges::any_of(proxies.except, excepts)) {
    return nullptr;
  }
  return &*parent;
}

Secret proxy_authorization(const ParentProxy& parent) {
  if (parent.user.empty()) return {};
  std::string login = fmt::format("{}:{}", parent.user, parent.password.reveal());
  std::string value = "Basic " + to_base64(login);
  wipe(login);
  return Secret::take(value);
}

Task<Result<Uplink>> connect_to_parent(const ParentProxy& parent, Resolver& resolver,
                                       ClientTls& tls) {
  auto addresses = co_await resolver.search(parent.address.host);
  if (!addresses) co_return blame_parent(parent, addresses.error().message);
  auto connected = co_await connect_any(std::move(*addresses), parent.address.port);
  if (!connected) co_return blame_parent(parent, connected.error().message);
  Uplink uplink{std::move(connected->socket), connected->address};
  if (parent.kind != ParentProxy::Kind::https) co_return uplink;

  auto secured =
      co_await within(limits::handshake_time,
                      tls.connect(std::move(uplink.stream), parent.address.host, Alpn::http1));
  if (!secured) co_return blame_parent(parent, "the TLS handshake took too long");
  if (!*secured) co_return blame_parent(parent, secured->error().message);
  uplink.stream = std::move(**secured);
  co_return uplink;
}

Task<Result<Uplink>> tunnel_through(const ParentProxy& parent, Destination destination,
                                    Resolver& resolver, ClientTls& tls) {
  auto uplink = co_await connect_to_parent(parent, resolver, tls);
  if (!uplink) co_return uplink;
  const auto ask = parent.kind == ParentProxy::Kind::socks5 ? ask_by_socks : ask_by_connect;
  const auto asked =
      co_await within(limits::connect_time, ask(*uplink->stream, parent, destination));
  if (!asked) co_return blame_parent(parent, "it did not answer in time");
  if (!*asked) co_return blame_parent(parent, asked->error().message);
  co_return uplink;
}

}  // namespace postern

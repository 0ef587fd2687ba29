#include "proxy/net/http/http_client.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/dial/connector.hpp"
#include "proxy/net/dial/uplink.hpp"
#include "proxy/net/http/http1_io.hpp"
#include "proxy/policy/address_guard.hpp"

namespace postern {
namespace {

Result<std::string> write_call(const HttpCall& call) {
  RequestHead head{.method = call.method,
                   .authority = call.url.authority(),
                   .target = call.url.target,
                   .fields = call.fields};
  const auto breaks_line = [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; };
  for (const Field& field : head.fields) {
    if (std::ranges::any_of(field.value, breaks_line)) {
      return fail("the value for {} holds a line break or control character", field.name);
    }
  }
  if (!head.fields.find("User-Agent")) head.fields.add("User-Agent", "postern");
  head.fields.set("Connection", "close");
  if (!call.body.empty() || call.method == "POST" || call.method == "PUT") {
    head.framing = {Framing::Kind::length, call.body.size()};
  }
  std::string bytes;
  write_head(head, bytes);
  return bytes.append(call.body);
}

Result<> check_all_public(const std::vector<IpAddress>& addresses,
                          const std::vector<Cidr>& closed_ranges) {
  for (const IpAddress& address : addresses) {
    if (const auto kind = non_public_kind(address)) {
      return fail("it has {}, and only a public one may be reached", *kind);
    }
    if (leads_into(closed_ranges, address)) return fail("it has an address in `network.closed`");
  }
  auto own = list_host_addresses();
  if (!own) return pass(own);
  if (std::ranges::find_first_of(addresses, *own) != addresses.end()) {
    return fail("it has an address of Postern's host, which may not be reached");
  }
  return {};
}

// The reader's own words for a malformed reply may quote it.
std::unexpected<Error> unreadable_reply(Http1Failure failure, const Refusal& cause) {
  if (failure == Http1Failure::reset) return fail("{}", cause.detail);
  if (failure == Http1Failure::malformed) return fail("its reply is not valid HTTP");
  return fail("it closed the connection before its reply was whole");
}

}  // namespace

Result<HttpUrl> HttpUrl::parse(std::string_view text) {
  const Url url = Url::split(text);
  const auto scheme = to_lower(url.scheme.value_or(""));
  if (scheme != "http" && scheme != "https") {
    return fail("a URL starts with https:// or http://");
  }
  if (std::ranges::any_of(text,
                          [](unsigned char c) { return c <= ' ' || c >= 0x7f || c == '#'; })) {
    return fail("spaces, `#` and what is not ASCII must be percent-escaped in a URL");
  }
  if (url.login) return fail("this URL can't hold a user name or password");
  auto authority = Authority::parse(url.authority);
  if (!authority) return pass(authority);
  const bool tls = scheme == "https";
  std::string target(url.rest);
  if (!target.starts_with('/')) target.insert(0, 1, '/');
  return HttpUrl{tls,
                 {authority->host, authority->port.value_or(tls ? https_port : http_port)},
                 std::move(target)};
}

std::string HttpUrl::authority() const {
  const bool usual_port = destination.port == (tls ? https_port : http_port);
  return usual_port ? destination.host.to_authority() : destination.to_string();
}

std::string HttpUrl::to_string() const {
  return fmt::format("{}://{}{}", tls ? "https" : "http", authority(), target);
}

bool HttpUrl::is_loopback() const {
  const std::string host = destination.host.to_string();
  return host == "localhost" || host == "::1" ||
         (destination.host.address() != nullptr && host.starts_with("127."));
}

HttpUrl HttpUrl::below(std::string_view path) const {
  return {tls, destination, target.substr(0, target.find_last_not_of('/') + 1).append(path)};
}

HttpClient::HttpClient(NetworkSettings network, std::vector<std::string> system_root_files,
                       Reach reach)
    : network_(std::move(network)),
      system_root_files_(std::move(system_root_files)),
      reach_(reach) {}

Task<Result<HttpReply>> HttpClient::send(HttpCall call) {
  auto reply = co_await within(call.time_limit, exchange(call));
  if (!reply) {
    co_return fail("{} did not answer within {:g} s", call.url.authority(),
                   std::chrono::duration<double>(call.time_limit).count());
  }
  if (!*reply) co_return fail("{}: {}", call.url.authority(), reply->error().message);
  co_return std::move(*reply);
}

Task<Result<std::unique_ptr<Stream>>> HttpClient::reach(const HttpUrl& url) {
  const Destination& destination = url.destination;
  const auto* parent =
      parent_for(network_, destination, url.tls ? Cargo::other : Cargo::plain_http);
  Result<std::vector<IpAddress>> addresses;
  if (parent == nullptr || reach_ == Reach::public_addresses) {
    // A tenant's URL must not find the operator's hosts by their short names.
    auto resolving = reach_ == Reach::anywhere ? resolver_->search(destination.host)
                                               : resolver_->resolve(destination.host);
    addresses = co_await resolving;
    if (!addresses) co_return pass(addresses);
  }
  if (reach_ == Reach::public_addresses) {
    if (auto checked = check_all_public(*addresses, network_.closed_ranges); !checked)
      co_return pass(checked);
  }
  if (parent != nullptr) {
    auto uplink = co_await tunnel_through(*parent, destination, *resolver_, *tls_);
    if (!uplink) co_return pass(uplink);
    co_return std::move(uplink->stream);
  }
  auto connected = co_await connect_any(std::move(*addresses), destination.port);
  if (!connected) co_return pass(connected);
  co_return std::unique_ptr<Stream>(std::move(connected->socket));
}

Task<Result<std::unique_ptr<Stream>>> HttpClient::connect(const HttpUrl& url) {
  if (!tls_) {
    auto roots = read_system_roots(system_root_files_);
    if (!roots) co_return pass(roots);
    tls_.emplace(*roots + '\n' + network_.extra_roots_pem);
    resolver_.emplace(network_);
  }
  auto stream = co_await reach(url);
  if (!stream || !url.tls) co_return stream;
  auto secured = co_await tls_->connect(std::move(*stream), url.destination.host, Alpn::http1);
  if (!secured) co_return pass(secured);
  co_return std::unique_ptr<Stream>(std::move(*secured));
}

Task<Result<HttpReply>> HttpClient::exchange(const HttpCall& call) {
  auto request = write_call(call);
  if (!request) co_return pass(request);
  auto stream = co_await connect(call.url);
  if (!stream) co_return pass(stream);
  (*stream)->send(*request);
  for (std::size_t count = 0; count <= limits::interim_replies; ++count) {
    Http1Reader<ResponseHead> reader(**stream, call.method);
    auto head = co_await reader.read_head();
    if (!head) co_return unreadable_reply(reader.failure(), head.error());
    if (head->is_interim()) continue;
    auto body = co_await read_whole_body(reader, call.reply_limit);
    if (!body) co_return unreadable_reply(reader.failure(), body.error());
    if (!*body) co_return fail("its reply is longer than {} bytes", call.reply_limit);
    if (reader.lacked_closing_alert()) {
      co_return fail("its reply has no length, and ended without TLS's closing alert");
    }
    co_return HttpReply{std::move(*head), std::move(**body)};
  }
  co_return fail("it sent too many interim replies");
}

}  // namespace postern

#include "sandbox-glue/kubernetes/api_client.hpp"

#include <algorithm>

#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/dial/connector.hpp"
#include "sandbox-glue/kubernetes/objects.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::chrono::seconds api_reply_time{30};

}  // namespace

Task<Result<std::optional<std::string>>> ApiResponse::read_whole() {
  auto body = co_await read_whole_body(reader_, most_bytes);
  if (!body) co_return fail("{}", body.error().detail);
  co_return std::move(*body);
}

Task<Result<std::optional<std::string>>> ApiResponse::read_line() {
  auto end = unread_.find('\n');
  while (end == std::string::npos) {
    if (reader_.finished()) co_return std::nullopt;
    const auto searched = unread_.size();
    if (searched > most_bytes) co_return fail("an event is over {} MiB", most_bytes >> 20U);
    const auto piece = co_await reader_.read_body();
    if (!piece) co_return fail("{}", piece.error().detail);
    unread_ += *piece;
    end = unread_.find('\n', searched);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  if (unread_.empty()) unread_.shrink_to_fit();
  co_return line;
}

Task<std::unexpected<Error>> ApiResponse::read_complaint() {
  const auto body = co_await within(api_reply_time, read_whole());
  const auto message = body && *body && **body ? status_message(***body) : "";
  co_return fail("it answered {}{}{}", status_, message.empty() ? "" : ": ", message);
}

Result<Secret> ApiClient::read_token() const {
  auto text = read_file(access_.token_file, limits::secret_bytes);
  if (!text) return fail("the service account's token: {}", text.error().message);
  Secret token(trim(*text));
  wipe(*text);
  const auto is_visible = [](char c) { return c > ' ' && c < 0x7f; };
  if (token.empty() || !std::ranges::all_of(token.reveal(), is_visible)) {
    return fail("{} does not hold a token", access_.token_file.native());
  }
  return token;
}

Result<std::shared_ptr<ClientTls>> ApiClient::current_tls() {
  auto pem = read_file(access_.ca_file);
  if (!pem) return fail("the API server's CA: {}", pem.error().message);
  if (!tls_ || *pem != roots_pem_) {
    roots_pem_ = *pem;
    tls_ = std::make_shared<ClientTls>(std::move(*pem), "kubernetes.ca_file");
  }
  return tls_;
}

Result<> ApiClient::check() {
  if (auto token = read_token(); !token) return pass(token);
  if (auto tls = current_tls(); !tls) return pass(tls);
  return {};
}

Task<Result<ApiClient::Response>> ApiClient::request(std::string target, std::string json_body) {
  auto pending = within(api_reply_time, exchange(std::move(target), std::move(json_body)));
  auto response = co_await pending;
  if (!response) co_return fail("it did not answer within {} s", api_reply_time.count());
  co_return std::move(*response);
}

Task<Result<ApiClient::Response>> ApiClient::exchange(std::string target, std::string body) {
  auto token = read_token();
  if (!token) co_return pass(token);
  auto tls = current_tls();
  if (!tls) co_return pass(tls);
  const Destination& server = access_.server.destination;
  auto addresses = co_await resolver_.search(server.host);
  if (!addresses) co_return pass(addresses);
  auto connected = co_await connect_any(std::move(*addresses), server.port);
  if (!connected) co_return pass(connected);
  auto secured = co_await (*tls)->connect(std::move(connected->socket), server.host, Alpn::http1);
  if (!secured) co_return pass(secured);

  RequestHead head{.method = body.empty() ? "GET" : "POST",
                   .authority = access_.server.authority(),
                   .target = access_.server.below(target).target};
  head.fields.add("Authorization", fmt::format("Bearer {}", token->reveal()));
  head.fields.add("User-Agent", "postern");
  head.fields.add("Accept", "application/json");
  head.fields.add("Connection", "close");
  if (!body.empty()) {
    head.fields.add("Content-Type", "application/json");
    head.framing = {Framing::Kind::length, body.size()};
  }
  write_http1_head(**secured, head);
  (*secured)->send(body);

  auto response = std::make_unique<ApiResponse>(std::move(*secured), head.method);
  const auto reply = co_await response->reader_.read_head();
  if (!reply) co_return fail("{}", reply.error().detail);
  response->status_ = reply->status;
  co_return std::move(response);
}

}  // namespace postern::kubernetes

// The commands' side of the control API.
#pragma once

#include <functional>

#include "app/control/documents.hpp"
#include "app/supervisor/state_directory.hpp"
#include "proxy/net/task.hpp"

namespace postern {

struct ApiError {
  static constexpr std::string_view gone = "gone";  // the process has ended
  static constexpr std::string_view unreachable = "unreachable";

  std::string code;  // one of the API's, or of those two
  std::string message;
};

template <class T>
using ApiResult = std::expected<T, ApiError>;

// Talks to one Postern process.
class ControlClient {
 public:
  using EventHandler = std::function<void(std::string_view event, const json::value& data)>;

  explicit ControlClient(std::filesystem::path socket) : socket_(std::move(socket)) {}
  // One for each control socket of the state directory.
  static std::vector<ControlClient> all(const StateDirectory& state);

  const std::filesystem::path& socket() const { return socket_; }

  template <class Reply>
  Task<ApiResult<Reply>> get(std::string path) const {
    return decode<Reply>(call("GET", std::move(path), {}));
  }
  template <class Reply, class Document>
  Task<ApiResult<Reply>> post(std::string path, const Document& document) const {
    return decode<Reply>(call("POST", std::move(path), write_json(to_json(document))));
  }
  template <class Reply, class Document>
  Task<ApiResult<Reply>> put(std::string path, const Document& document) const {
    return decode<Reply>(call("PUT", std::move(path), write_json(to_json(document))));
  }
  template <class Reply>
  Task<ApiResult<Reply>> remove(std::string path) const {
    return decode<Reply>(call("DELETE", std::move(path), {}));
  }
  // Is an approver of that process until the stream ends.
  Task<ApiError> watch_as_approver(const EventHandler& handler) const;

 private:
  template <class Reply>
  static Task<ApiResult<Reply>> decode(Task<ApiResult<json::value>> pending) {
    auto body = co_await pending;
    if (!body) co_return pass(body);
    auto reply = from_json<Reply>(*body);
    if (reply) co_return std::move(*reply);
    co_return std::unexpected(strange_reply(reply.error()));
  }
  static ApiError strange_reply(const Error& error);
  Task<ApiResult<json::value>> call(std::string method, std::string path, std::string body) const;
  ApiError lost(std::string_view cause) const;

  std::filesystem::path socket_;
};

// What the processes of a state directory list under one route.
template <class Item>
struct Gathered {
  std::vector<std::pair<ControlClient, Item>> items;
  std::vector<std::string> failures;  // of processes that are still there

  std::vector<Item> values() const {
    std::vector<Item> all;
    all.reserve(items.size());
    for (const auto& [process, item] : items) all.push_back(item);
    return all;
  }
};

template <class Item>
Task<Gathered<Item>> gather(const StateDirectory& state, std::string path) {
  Gathered<Item> gathered;
  for (const ControlClient& client : ControlClient::all(state)) {
    auto items = co_await client.get<std::vector<Item>>(path);
    if (items) {
      for (Item& item : *items) gathered.items.emplace_back(client, std::move(item));
    } else if (items.error().code != ApiError::gone) {
      gathered.failures.push_back(items.error().message);
    }
  }
  co_return gathered;
}

Task<Result<ControlClient>> find_daemon(const StateDirectory& state);

// Removes the sockets of processes that were killed.
void remove_stale_control_sockets(const StateDirectory& state);

}  // namespace postern

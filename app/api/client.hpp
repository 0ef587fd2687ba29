// The commands' side of the control API.
#pragma once

#include <functional>

#include "app/api/documents.hpp"
#include "app/state/state_directory.hpp"
#include "proxy/io/loop.hpp"
#include "proxy/wire/http/message.hpp"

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
  void wait_for_replies(std::chrono::seconds time) { reply_time_ = time; }
  // For each later request.
  void add_field(std::string_view name, std::string_view value) { fields_.add(name, value); }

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
  Task<ApiResult<Reply>> patch(std::string path, const json::value& changes) const {
    return decode<Reply>(call("PATCH", std::move(path), write_json(changes)));
  }
  template <class Reply>
  Task<ApiResult<Reply>> remove(std::string path) const {
    return decode<Reply>(call("DELETE", std::move(path), {}));
  }
  ApiError unreachable(std::string_view cause) const;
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
  std::chrono::seconds reply_time_{10};
  Fields fields_;
};

// One request for every process of a state directory.
template <class Reply>
struct Asking {
  std::string path;
  std::optional<json::value> posted;  // none: a GET
  // After such a reply, the other processes have only `grace` to give theirs.
  std::function<bool(const Reply&)> is_enough;
  std::chrono::milliseconds grace{0};
};

template <class Reply>
using Replies = std::vector<std::pair<ControlClient, ApiResult<Reply>>>;

namespace detail {

template <class Reply>
Task<> ask_one(const ControlClient& process, const Asking<Reply>& asking, ApiResult<Reply>& reply,
               Signal& enough) {
  auto pending = asking.posted ? process.post<Reply>(asking.path, *asking.posted)
                               : process.get<Reply>(asking.path);
  reply = co_await pending;
  if (reply && asking.is_enough && asking.is_enough(*reply)) enough.notify();
}

inline Task<> grace_after(Signal& enough, std::chrono::milliseconds grace) {
  co_await enough;
  co_await sleep_for(grace);
}

}  // namespace detail

// Asks all at once, so that one that is stuck keeps no other from acting. Leaves out those that
// have ended.
template <class Reply>
Task<Replies<Reply>> ask_each(const StateDirectory& state, const Asking<Reply>& asking) {
  Replies<Reply> replies;
  for (const ControlClient& process : ControlClient::all(state)) {
    replies.emplace_back(process, std::unexpected(process.unreachable("it does not answer")));
  }
  Signal enough;
  Jobs calls;
  for (auto& [process, reply] : replies)
    calls.spawn(detail::ask_one(process, asking, reply, enough));
  co_await race(calls.join(), detail::grace_after(enough, asking.grace));
  calls.cancel();
  std::erase_if(replies, [](const auto& entry) {
    return !entry.second && entry.second.error().code == ApiError::gone;
  });
  co_return replies;
}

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
  const Asking<std::vector<Item>> asking{std::move(path)};
  auto replies = co_await ask_each(state, asking);
  for (auto& [process, items] : replies) {
    if (items) {
      for (Item& item : *items) gathered.items.emplace_back(process, std::move(item));
    } else {
      gathered.failures.push_back(items.error().message);
    }
  }
  co_return gathered;
}

std::string answer_route(std::string_view question_id);

Task<Result<ControlClient>> find_daemon(const StateDirectory& state);

// Removes the sockets of processes that were killed.
void remove_stale_control_sockets(const StateDirectory& state);

}  // namespace postern

// Calls between Postern's own processes, over a socket pair. A message is a described struct with a
// `static constexpr std::string_view type`; one that is answered also has `using Reply`.
#pragma once

#include <deque>
#include <map>

#include "proxy/core/json.hpp"
#include "proxy/core/unique_fd.hpp"
#include "proxy/io/buffer.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

// The reply that only says it was done.
struct Done {};
BOOST_DESCRIBE_STRUCT(Done, (), ())

using Descriptors = std::vector<UniqueFd>;

class Channel {
 public:
  // `peer` names the other process in errors.
  Channel(UniqueFd socket, std::string peer);

  // Fails with the handler's error, or because the peer is gone.
  template <class Message>
  Task<Result<typename Message::Reply>> call(const Message& message, Descriptors fds = {}) {
    return decode<typename Message::Reply>(
        call_untyped(Message::type, to_json(message), std::move(fds)));
  }

  template <class Message>
  void notify(const Message& message) {
    send(Message::type, 0, to_json(message), {});
  }

  // For one that may be over a message's limit, at which the peer would hang up.
  template <class Message>
  [[nodiscard]] bool notify_if_it_fits(const Message& message) {
    return send_if_it_fits(Message::type, to_json(message));
  }

  // Handlers start in the order in which their messages came.
  template <class Message>
  void serve(std::function<Task<Result<typename Message::Reply>>(Message, Descriptors)> handler) {
    handlers_[Message::type] = [this, handler = std::move(handler)](Incoming incoming) -> Result<> {
      auto message = from_json<Message>(incoming.body);
      if (!message) return pass(message);
      jobs_.spawn(
          reply(incoming.id, encode(handler(std::move(*message), std::move(incoming.fds)))));
      return {};
    };
  }

  template <class Message>
  void on(std::function<void(Message)> handler) {
    handlers_[Message::type] =
        [this, handler = std::move(handler)](const Incoming& incoming) -> Result<> {
      auto message = from_json<Message>(incoming.body);
      if (!message) return pass(message);
      jobs_.spawn(deliver(handler, std::move(*message)));
      return {};
    };
  }

  // Finishes when the peer is gone, or has sent something that has no handler or can't be read.
  Task<Error> closed();

 private:
  struct Incoming {
    std::uint64_t id;
    json::value body;
    Descriptors fds;
  };
  struct Outgoing {
    std::string bytes;
    Descriptors fds;
    std::size_t sent = 0;
  };
  struct OpenCall;

  template <class Reply>
  static Task<Result<Reply>> decode(Task<Result<json::value>> pending) {
    auto reply = co_await pending;
    if (!reply) co_return pass(reply);
    co_return from_json<Reply>(*reply);
  }

  template <class Reply>
  static Task<Result<json::value>> encode(Task<Result<Reply>> pending) {
    auto reply = co_await pending;
    if (!reply) co_return pass(reply);
    co_return to_json(*reply);
  }

  template <class Message>
  static Task<> deliver(const std::function<void(Message)>& handler, Message message) {
    handler(std::move(message));
    co_return;
  }

  Task<Result<json::value>> call_untyped(std::string_view type, json::value body, Descriptors fds);
  Task<> reply(std::uint64_t id, Task<Result<json::value>> pending);
  void send(std::string_view type, std::uint64_t id, json::value body, Descriptors fds);
  bool send_if_it_fits(std::string_view type, json::value body);
  void send_frame(std::string text, Descriptors fds);
  void write_queued();
  Task<> write_backlog();
  Task<> read_until_closed();
  Result<> dispatch_frames();
  Result<> dispatch(std::string_view frame);

  UniqueFd socket_;
  Watch watch_;
  std::string peer_;
  Buffer input_;
  Descriptors received_fds_;
  std::deque<Outgoing> output_;
  Signal output_blocked_;
  std::map<std::string_view, std::function<Result<>(Incoming)>> handlers_;
  std::map<std::uint64_t, OpenCall*> open_calls_;
  std::uint64_t last_call_id_ = 0;
  std::optional<Error> failure_;
  Signal failed_;
  Jobs jobs_;
};

}  // namespace postern

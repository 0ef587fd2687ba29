// A frame is a 32-bit length and that many bytes of JSON. Its descriptors ride on its first byte.
#include "proxy/io/channel.hpp"

#include <algorithm>
#include <cstring>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "proxy/core/limits.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

using FrameLength = std::uint32_t;
constexpr FrameLength max_frame_bytes = 64U << 20U;
constexpr std::string_view reply_type = "reply";
constexpr std::string_view error_type = "error";

struct Envelope {
  std::string type;
  std::uint64_t id;
  std::size_t fds;
  json::value body;
};
BOOST_DESCRIBE_STRUCT(Envelope, (), (type, id, fds, body))

}  // namespace

struct Channel::OpenCall {
  explicit OpenCall(Channel& owner) : channel(owner), id(++owner.last_call_id_) {
    channel.open_calls_[id] = this;
  }
  ~OpenCall() { channel.open_calls_.erase(id); }

  Channel& channel;
  std::uint64_t id;
  std::optional<Result<json::value>> reply;
  Signal answered;
};

Channel::Channel(UniqueFd socket, std::string peer)
    : socket_(std::move(socket)), watch_(socket_.get()), peer_(std::move(peer)) {
  jobs_.spawn(read_until_closed());
  jobs_.spawn(write_backlog());
}

Task<Error> Channel::closed() {
  while (!failure_) co_await failed_;
  co_return *failure_;
}

Task<Result<json::value>> Channel::call_untyped(std::string_view type, json::value body,
                                                Descriptors fds) {
  OpenCall call(*this);
  send(type, call.id, std::move(body), std::move(fds));
  while (!call.reply && !failure_) co_await call.answered;
  if (!call.reply) co_return std::unexpected(*failure_);
  co_return std::move(*call.reply);
}

Task<> Channel::reply(std::uint64_t id, Task<Result<json::value>> pending) {
  auto result = co_await pending;
  if (result) {
    send(reply_type, id, std::move(*result), {});
  } else {
    send(error_type, id, to_json(result.error().message), {});
  }
}

void Channel::send(std::string_view type, std::uint64_t id, json::value body, Descriptors fds) {
  if (failure_) return;
  std::string text =
      json::serialize(to_json(Envelope{std::string(type), id, fds.size(), std::move(body)}));
  // The peer would hang up, and that ends every session. Only this call need fail.
  if (text.size() > max_frame_bytes && id != 0) {
    wipe(text);
    const auto too_long = fail("it is too large to send to {}", peer_);
    if (type == reply_type || type == error_type) {
      send(error_type, id, to_json(too_long.error().message), {});
    } else {
      open_calls_.at(id)->reply.emplace(too_long);
    }
    return;
  }
  send_frame(std::move(text), std::move(fds));
}

bool Channel::send_if_it_fits(std::string_view type, json::value body) {
  std::string text = json::serialize(to_json(Envelope{std::string(type), 0, 0, std::move(body)}));
  if (text.size() > max_frame_bytes) return false;
  if (!failure_) send_frame(std::move(text), {});
  return true;
}

void Channel::send_frame(std::string text, Descriptors fds) {
  const auto length = static_cast<FrameLength>(text.size());
  Outgoing& frame = output_.emplace_back();
  frame.bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  frame.fds = std::move(fds);
  wipe(text);
  write_queued();
  if (!output_.empty()) output_blocked_.notify();
}

void Channel::write_queued() {
  while (!output_.empty()) {
    Outgoing& frame = output_.front();
    const auto rest = std::string_view(frame.bytes).substr(frame.sent);
    const auto sent = send_with_fds(socket_.get(), rest, frame.fds);
    if (sent < 0 && errno == EAGAIN) return;
    // A frame that can't go ends the channel, which the reader reports.
    if (sent < 0) ::shutdown(socket_.get(), SHUT_RDWR);
    frame.sent += sent < 0 ? rest.size() : static_cast<std::size_t>(sent);
    frame.fds.clear();
    if (frame.sent < frame.bytes.size()) return;
    wipe(frame.bytes);
    output_.pop_front();
  }
}

Task<> Channel::write_backlog() {
  while (true) {
    while (output_.empty()) co_await output_blocked_;
    co_await watch_.writable();
    write_queued();
  }
}

Task<> Channel::read_until_closed() {
  while (!failure_) {
    input_.release_if_empty();
    co_await watch_.readable();
    const auto got =
        receive_with_fds(socket_.get(), input_.prepare(limits::read_bytes), received_fds_);
    if (got > 0) {
      input_.commit(static_cast<std::size_t>(got));
      if (auto handled = dispatch_frames(); !handled) {
        failure_ = fail("{} sent a bad message: {}", peer_, handled.error().message).error();
      }
    } else if (got == 0 || errno != EAGAIN) {
      failure_ = fail("{} has stopped", peer_).error();
    }
  }
  ::shutdown(socket_.get(), SHUT_RDWR);
  failed_.notify();
  for (const auto& [id, call] : open_calls_) call->answered.notify();
}

Result<> Channel::dispatch_frames() {
  FrameLength length = 0;
  while (input_.size() >= sizeof length) {
    std::memcpy(&length, input_.view().data(), sizeof length);
    if (length > max_frame_bytes) return fail("it is too long");
    if (input_.size() < sizeof length + length) break;
    const auto frame = input_.view().substr(sizeof length, length);
    auto handled = dispatch(frame);
    explicit_bzero(const_cast<char*>(frame.data()), frame.size());
    if (!handled) return handled;
    input_.consume(sizeof length + length);
  }
  if (received_fds_.size() > max_passed_fds) return fail("it has stray descriptors");
  return {};
}

Result<> Channel::dispatch(std::string_view frame) {
  // Paths, variables and secrets are bytes, and must arrive unchanged even if they are not UTF-8.
  json::parse_options options;
  options.allow_invalid_utf8 = true;
  json::error_code error;
  const auto parsed = json::parse(frame, error, {}, options);
  if (error) return fail("not valid JSON: {}", error.message());
  auto envelope = from_json<Envelope>(parsed);
  if (!envelope) return pass(envelope);

  if (envelope->type == reply_type || envelope->type == error_type) {
    const auto open = open_calls_.find(envelope->id);
    if (open == open_calls_.end()) return {};  // the caller was cancelled
    if (envelope->type == reply_type) {
      open->second->reply.emplace(std::move(envelope->body));
    } else {
      open->second->reply.emplace(fail("{}", from_json<std::string>(envelope->body).value_or("")));
    }
    open->second->answered.notify();
    return {};
  }

  const auto handler = handlers_.find(envelope->type);
  if (handler == handlers_.end()) return fail("'{}' is not allowed", printable(envelope->type));
  // With no room for its descriptors only this call fails: sandboxes can bring that about.
  const auto lost = std::ranges::find_if(received_fds_, [](const UniqueFd& fd) { return !fd; });
  if (lost != received_fds_.end() && std::cmp_less(lost - received_fds_.begin(), envelope->fds)) {
    received_fds_.erase(received_fds_.begin(), lost + 1);
    send(error_type, envelope->id, "too many files are open", {});
    return {};
  }
  if (envelope->fds > received_fds_.size()) return fail("its descriptors are missing");
  const auto own = received_fds_.begin() + static_cast<std::ptrdiff_t>(envelope->fds);
  Descriptors fds(std::make_move_iterator(received_fds_.begin()), std::make_move_iterator(own));
  received_fds_.erase(received_fds_.begin(), own);
  return handler->second({envelope->id, std::move(envelope->body), std::move(fds)});
}

}  // namespace postern

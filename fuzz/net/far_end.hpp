// The target's own end of a socket pair, whose other end the code under test has.
#pragma once

#include <array>
#include <cstring>

#include "proxy/core/ensure.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {

class FarEnd {
 public:
  FarEnd() {
    std::array<int, 2> fds{};
    ensure(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds.data()) == 0,
           "there are descriptors to spare");
    own_.reset(fds[0]);
    other_.reset(fds[1]);
  }

  UniqueFd take_other_end() { return std::move(other_); }

  // What finds no room, or no reader, is dropped.
  void send(std::string_view bytes) const {
    ::send(own_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  void finish_sending() const { ::shutdown(own_.get(), SHUT_WR); }

  // Whether `received` has grown.
  bool receive() {
    const auto before = received_.size();
    std::array<char, 4096> room;
    for (ssize_t got = 0; (got = ::recv(own_.get(), room.data(), room.size(), 0)) > 0;) {
      received_.append(room.data(), static_cast<std::size_t>(got));
    }
    return received_.size() > before;
  }
  const std::string& received() const { return received_; }

 private:
  UniqueFd own_;
  UniqueFd other_;
  std::string received_;
};

// Runs the loop until `receive` has found nothing for some turns. No clock decides that, so an
// input takes the same way on a busy machine.
inline Task<> settle(std::function<bool()> receive) {
  constexpr int quiet_turns = 6;
  for (int quiet = 0; quiet < quiet_turns; ++quiet) {
    co_await next_turn();
    if (receive()) quiet = 0;
  }
}

// As a `Channel` frames a message.
inline std::string channel_frame(std::string_view message) {
  const auto length = static_cast<std::uint32_t>(message.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(message);
}

// The whole messages among these frames.
inline std::vector<std::string_view> channel_messages(std::string_view frames) {
  std::vector<std::string_view> messages;
  for (std::uint32_t length = 0; frames.size() >= sizeof length;) {
    std::memcpy(&length, frames.data(), sizeof length);
    frames.remove_prefix(sizeof length);
    if (frames.size() < length) break;
    messages.push_back(frames.substr(0, length));
    frames.remove_prefix(length);
  }
  return messages;
}

}  // namespace postern

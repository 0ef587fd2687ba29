// Drives a SOCKS5 handshake as a connection would, for the unit tests and the fuzz target.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/core/ensure.hpp"
#include "proxy/wire/socks5.hpp"

namespace postern {

struct Socks5Dialogue {
  std::string replies;
  std::optional<Destination> destination;
  std::string rest;  // what follows a request that gave a destination
  std::string refusal;

  bool operator==(const Socks5Dialogue&) const = default;
};

inline Socks5Dialogue socks5_in_pieces(std::string_view input, std::size_t piece,
                                       const Secret* password) {
  Socks5Handshake handshake(password);
  Socks5Dialogue dialogue;
  std::string buffer;
  while (true) {
    const auto step = handshake.next(buffer);
    ensure(step.consumed <= buffer.size(), "the handshake consumes only what it was given");
    buffer.erase(0, step.consumed);
    dialogue.replies += step.reply;
    if (step.outcome) {
      if (*step.outcome) {
        dialogue.destination = **step.outcome;
        dialogue.rest = buffer.append(input);
      } else {
        dialogue.refusal = step.outcome->error().detail;
      }
      return dialogue;
    }
    if (step.consumed > 0) continue;
    if (input.empty()) return dialogue;
    buffer += input.substr(0, piece);
    input.remove_prefix(std::min(piece, input.size()));
  }
}

// Also makes sure that where the input is split does not matter.
inline Socks5Dialogue speak_socks5(std::string_view input, const Secret* password = nullptr) {
  auto dialogue = socks5_in_pieces(input, input.size(), password);
  for (const std::size_t piece : {1U, 5U}) {
    ensure(dialogue == socks5_in_pieces(input, piece, password),
           "where the input is split does not matter");
  }
  return dialogue;
}

}  // namespace postern

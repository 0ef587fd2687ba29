// Which of the daemon's own CAs signs, and which is next.
#pragma once

#include "app/state/state_directory.hpp"
#include "app/state/stored_format.hpp"
#include "proxy/ipc/broker_messages.hpp"

namespace postern {

// `ca/rotation.json`. Each CA has files of its own, so replacing this one file is the switch.
struct CaGenerations {
  std::uint64_t version = 1;
  std::string current;  // empty: the first
  std::optional<std::string> next;
  std::optional<WallTime> switch_at;
};
BOOST_DESCRIBE_STRUCT(CaGenerations, (), (version, current, next, switch_at))

inline CaLocation ca_location(const StateDirectory& state, std::string_view generation) {
  const auto suffix = generation.empty() ? ".pem" : fmt::format("-{}.pem", generation);
  return {state.ca() / ("certificate" + suffix), state.ca() / ("key" + suffix), true};
}

}  // namespace postern

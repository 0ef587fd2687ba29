// Takes the place of the network for one whole program: `connect` gives one end of a socket pair,
// and no name is found by DNS. So even a proxy that goes wrong sends no packet.
#pragma once

#include <ares.h>
#include <unistd.h>

#include <deque>

#include "broker/party.hpp"

namespace postern {

struct MadeUpNetwork {
  struct Connection {
    Endpoint endpoint;
    Party origin;
  };

  // Called before the dialer or the resolver hears back.
  std::function<void(const Endpoint&)> on_connect;
  std::function<void(std::string_view)> on_look_up;
  std::deque<Connection> connections;

  static inline MadeUpNetwork* current = nullptr;
};

}  // namespace postern

// NOLINTBEGIN(misc-definitions-in-headers): each target is one file
extern "C" int connect(int fd, const sockaddr* address, socklen_t /*length*/) {
  const auto endpoint = postern::endpoint_of(address);
  auto* network = postern::MadeUpNetwork::current;
  if (!endpoint || network == nullptr) {
    errno = ECONNREFUSED;
    return -1;
  }
  network->on_connect(*endpoint);
  network->connections.push_back({*endpoint, {}});
  return ::dup2(network->connections.back().origin.socket.take_other_end().get(), fd) == fd ? 0
                                                                                            : -1;
}

extern "C" void ares_getaddrinfo(ares_channel /*channel*/, const char* name,
                                 const char* /*service*/, const ares_addrinfo_hints* /*hints*/,
                                 ares_addrinfo_callback callback, void* argument) {
  postern::MadeUpNetwork::current->on_look_up(name);
  callback(argument, ARES_ENOTFOUND, 0, nullptr);
}

extern "C" void ares_query(ares_channel /*channel*/, const char* name, int /*dnsclass*/,
                           int /*type*/, ares_callback callback, void* argument) {
  postern::MadeUpNetwork::current->on_look_up(name);
  callback(argument, ARES_ENOTFOUND, 0, nullptr, 0);
}
// NOLINTEND(misc-definitions-in-headers)

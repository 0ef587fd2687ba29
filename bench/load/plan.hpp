// What the load generator is told to do.
#pragma once

#include <netinet/in.h>

#include <chrono>
#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace postern::load {

using Clock = std::chrono::steady_clock;

// Any fault ends the program, since a figure from a run with a wrong reply is worthless.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An address to dial, and the `x-api-key` that requests carry there, if any.
struct Route {
  sockaddr_in address{};
  std::string key;
};

struct Plan {
  std::vector<Route> routes;  // connections take them in turn
  std::string host;
  std::string path;
  std::string ca_file;
  std::string payload;      // the body of each reply, or of each upload
  std::size_t repeats = 1;  // of the payload in a reply
  std::string uploads;      // where the origin stores a PUT; empty to send GETs
  std::size_t connections = 1;
  std::size_t streams = 1;  // requests at once on a connection
  std::size_t in_flight = 1;
  std::size_t read_rate = 0;  // bytes a second, or 0 for no limit
  bool connect = false;       // start with CONNECT
  bool http2 = false;
  bool fresh = false;  // a new connection for each request
};

// Each argument is NAME=VALUE, named as a member. `route` is ADDRESS:PORT[,KEY] and may be
// repeated, and `payload` is a file.
Plan read_plan(std::span<char*> arguments);

std::string read_file(const std::string& path);
std::size_t read_number(std::string_view text, int base = 10);

}  // namespace postern::load

#include "plan.hpp"

#include <arpa/inet.h>

#include <charconv>
#include <fstream>
#include <map>

namespace postern::load {
namespace {

Route read_route(const std::string& text) {
  const auto colon = text.find(':');
  const auto comma = text.find(',');
  Route route{.key = comma == std::string::npos ? "" : text.substr(comma + 1)};
  if (colon == std::string::npos ||
      inet_pton(AF_INET, text.substr(0, colon).c_str(), &route.address.sin_addr) != 1) {
    throw Failure("the route '" + text + "' is not ADDRESS:PORT[,KEY]");
  }
  const auto port = read_number(text.substr(colon + 1, comma - colon - 1));
  if (port > 65535) throw Failure("the route '" + text + "' has no valid port");
  route.address.sin_family = AF_INET;
  route.address.sin_port = htons(static_cast<std::uint16_t>(port));
  return route;
}

void check(const Plan& plan) {
  if (plan.routes.empty() || plan.host.empty() || plan.path.empty() || plan.ca_file.empty() ||
      plan.payload.empty()) {
    throw Failure("give route, host, path, ca_file and a payload that is not empty");
  }
  if (plan.in_flight == 0 || plan.in_flight > plan.connections * plan.streams) {
    throw Failure("in_flight must be from 1 to connections times streams");
  }
  if (plan.streams > 1 && (!plan.http2 || plan.fresh)) {
    throw Failure("streams needs http2, and connections that are kept");
  }
  if (plan.http2 && !plan.uploads.empty()) throw Failure("uploads need HTTP/1.1");
}

}  // namespace

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) throw Failure("cannot read " + path);
  std::string content(static_cast<std::size_t>(file.tellg()), '\0');
  file.seekg(0).read(content.data(), static_cast<std::streamsize>(content.size()));
  return content;
}

std::size_t read_number(std::string_view text, int base) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc{} || end != text.data() + text.size()) {
    throw Failure("'" + std::string(text) + "' is not a number");
  }
  return number;
}

Plan read_plan(std::span<char*> arguments) {
  Plan plan;
  const std::map<std::string, std::string*> texts{{"host", &plan.host},
                                                  {"path", &plan.path},
                                                  {"ca_file", &plan.ca_file},
                                                  {"uploads", &plan.uploads}};
  const std::map<std::string, std::size_t*> numbers{{"repeats", &plan.repeats},
                                                    {"connections", &plan.connections},
                                                    {"streams", &plan.streams},
                                                    {"in_flight", &plan.in_flight},
                                                    {"read_rate", &plan.read_rate}};
  const std::map<std::string, bool*> switches{
      {"connect", &plan.connect}, {"http2", &plan.http2}, {"fresh", &plan.fresh}};
  for (const std::string argument : arguments) {
    const auto equals = argument.find('=');
    if (equals == std::string::npos) throw Failure("'" + argument + "' is not NAME=VALUE");
    const auto name = argument.substr(0, equals);
    const auto value = argument.substr(equals + 1);
    if (name == "route") {
      plan.routes.push_back(read_route(value));
    } else if (name == "payload") {
      plan.payload = read_file(value);
    } else if (texts.contains(name)) {
      *texts.at(name) = value;
    } else if (numbers.contains(name)) {
      *numbers.at(name) = read_number(value);
    } else if (switches.contains(name)) {
      *switches.at(name) = read_number(value) != 0;
    } else {
      throw Failure("there is no setting '" + name + "'");
    }
  }
  check(plan);
  return plan;
}

}  // namespace postern::load

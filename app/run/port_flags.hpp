// `--publish` and `--host-port`.
#pragma once

#include <cstdint>

#include "proxy/policy/rule.hpp"

namespace postern {

struct PublishedPort {
  std::uint16_t on_host;  // zero: any that is free
  std::uint16_t in_sandbox;
};

struct PortFlags {
  std::vector<PublishedPort> published;
  std::vector<std::uint16_t> host_ports;

  static Result<PortFlags> parse(const std::vector<std::string>& publish,
                                 const std::vector<std::string>& host_port);
  // What lets the sandbox's connections to `host_ports` out.
  std::vector<Rule> rules() const;
};

}  // namespace postern

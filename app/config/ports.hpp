// The ports that cross between a run and the host: `publish` and `host_ports`, as keys or as flags.
#pragma once

#include <cstdint>

#include "app/config/reader.hpp"
#include "proxy/policy/rule.hpp"

namespace postern {

struct PublishedPort {
  std::uint16_t on_host = 0;  // zero: any that is free
  std::uint16_t in_sandbox = 0;

  // `PORT` or `HOST_PORT:PORT`.
  static Result<PublishedPort> parse(std::string_view text);
  bool operator==(const PublishedPort&) const = default;
};

struct HostPort {
  std::uint16_t number = 0;
  std::string source;  // of its rule: `--host-port`, `config.yaml:12`

  static Result<HostPort> parse(std::string_view text, std::string source);
  // What lets the sandbox's connections to it out.
  Rule rule() const;
};

struct SandboxPorts {
  std::vector<PublishedPort> published;
  std::vector<HostPort> of_host;

  // One that is there already is not added again. A failure changes nothing.
  Result<> add(PublishedPort port);
  Result<> add(HostPort port);
  Result<> add_flags(const std::vector<std::string>& publish,
                     const std::vector<std::string>& host_port);
  bool has_host_port(std::uint16_t number) const;
  std::vector<Rule> rules() const;
};

// Adds those of a `sandbox` section.
void read_ports(ConfigReader& reader, const YamlNode& sandbox, SandboxPorts& ports);

}  // namespace postern

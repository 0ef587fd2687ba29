#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <boost/describe/enum.hpp>
#include <boost/describe/enumerators.hpp>

#include "proxy/core/names/destination.hpp"
#include "proxy/policy/action_scope.hpp"
#include "proxy/policy/port_range.hpp"

namespace postern {

// `example.com`, `*.example.com` (any depth below, not the name itself) or an IP address, each with
// an optional port or range of ports, as in `example.com:1024-65535`.
struct HostPattern {
  Host host;
  bool wildcard = false;
  std::optional<PortRange> port;

  static Result<HostPattern> parse(std::string_view text);
  std::string to_string() const;
  // As an allow rule has them.
  std::vector<PortRange> allowed_ports() const {
    return port ? std::vector{*port} : std::vector<PortRange>{http_port, https_port};
  }
  bool has_port_range() const { return port && !port->is_single(); }
  bool operator==(const HostPattern&) const = default;
};

BOOST_DEFINE_ENUM_CLASS(Protocol,
                        http,  // inspected, with or without TLS
                        tls,   // only the SNI is checked
                        tcp,   // opaque
                        ssh,   // for git
                        postgres)
// As a rule and the log spell them, in that order.
inline constexpr auto protocol_names =
    []<template <class...> class List, class... Each>(List<Each...>) {
      return std::array{std::string_view(Each::name)...};
    }(boost::describe::describe_enumerators<Protocol>());

// Nothing in it is read.
constexpr bool is_tunnel(Protocol protocol) {
  return protocol == Protocol::tls || protocol == Protocol::tcp;
}
// Postern takes the client's login, and logs in to the origin itself.
constexpr bool has_login(Protocol protocol) {
  return protocol == Protocol::ssh || protocol == Protocol::postgres;
}

struct Rule {
  HostPattern host;
  Protocol protocol = Protocol::http;
  std::vector<std::string> methods;  // upper case; empty means any
  std::vector<std::string> paths;    // `*` stays within a segment, `**` crosses; empty means any
  std::vector<Cidr> addresses;       // non-public addresses that this rule may reach
  std::string source;                // where it was written: `config.yaml:12`, `--allow`, `answer`
  // Whether it allows WebSockets. Unless it says, it does if it allows both GET and an upload.
  std::optional<bool> websocket;
  std::optional<ActionScope> actions;  // its `git`, `graphql`, `mcp` or `llm` key
  // Whether a GET, HEAD or OPTIONS may have a body. Unless it says, one may if it allows an upload.
  std::optional<bool> body;

  bool operator==(const Rule&) const = default;
};

// Whether the rule looks inside a connection, which must then be inspected.
bool is_request_rule(const Rule& rule);

inline bool has_llm(const Rule& rule) {
  return rule.actions && rule.actions->language == Language::llm;
}

// Whether an allow rule covers a WebSocket, host and path aside.
bool allows_websocket(const Rule& rule);
// The same for a body on a method that only reads.
bool allows_body(const Rule& rule);

// Whether a rule can list this method. `*`, `ANY` and `GET|POST` are legal in HTTP, but whoever
// writes them in a rule means something else.
bool is_listable_method(std::string_view method);
// Whether it only reads, so that a body means nothing to it.
bool is_reading_method(std::string_view method);

std::string_view name_of(Protocol protocol);

// The shortest pattern that allows this destination: without the port if that is 80 or 443.
HostPattern pattern_for(const Destination& destination);

// One line that a config's list and `--allow` both take: `example.com`, or
// `{host: example.com, methods: [GET]}`.
std::string describe(const Rule& rule);
std::vector<std::string> describe_each(const std::vector<Rule>& rules);

}  // namespace postern

// The proxy through which the host itself reaches the network.
#pragma once

#include <vector>

#include "proxy/core/names/destination.hpp"
#include "proxy/core/secret.hpp"

namespace postern {

struct ParentProxy {
  enum class Kind { http, https, socks5 };

  // `http://[USER:PASSWORD@]HOST[:PORT]`, or `https`, `socks`, `socks5` or `socks5h`. No scheme
  // means `http`. An error never repeats the text, which may hold a password.
  static Result<ParentProxy> from_url(std::string_view text);
  std::string url_with_password() const;

  Kind kind;
  Destination address;
  std::string user;  // empty: it needs no login
  Secret password;
};

// An entry as `no_proxy` has it: `*`, an address, a range, or a name with all below it, which may
// have a port.
class DirectPattern {
 public:
  static Result<DirectPattern> parse(std::string_view text);
  std::string to_string() const { return text_; }
  bool covers(const Destination& destination) const;

 private:
  std::string text_;
  std::optional<Cidr> range_;
  std::optional<Authority> authority_;
};

struct ParentProxies {
  std::optional<ParentProxy> for_plain_http;
  std::optional<ParentProxy> for_the_rest;
  std::vector<DirectPattern> except;

  // Whether a parent is there. Loopback's names and addresses all count as one host.
  bool has_one_at(const Destination& destination) const;
};

}  // namespace postern

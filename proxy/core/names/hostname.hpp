#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "proxy/core/result.hpp"

namespace postern {

// A DNS name in its one canonical form: lower-case ASCII (Unicode as `xn--`), no trailing dot, and
// never anything that a resolver could read as an IP address.
class Hostname {
 public:
  static Result<Hostname> parse(std::string_view untrusted);
  const std::string& to_string() const { return text_; }
  auto operator<=>(const Hostname&) const = default;

 private:
  explicit Hostname(std::string text) : text_(std::move(text)) {}
  std::string text_;
};

}  // namespace postern

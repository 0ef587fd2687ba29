// The DNS messages of the synthetic resolver. Nothing here is ever sent on to a real one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proxy/core/names/address.hpp"
#include "proxy/core/names/hostname.hpp"

namespace postern {

enum class DnsStatus : std::uint8_t {
  ok = 0,
  format_error = 1,
  server_failure = 2,
  no_such_name = 3,
  not_implemented = 4,
};

struct DnsQuery {
  std::uint16_t id = 0;
  std::uint16_t flags = 0;
  std::string question;          // the question section as it came; empty if it can't be read
  std::optional<Hostname> name;  // set exactly when `status` is ok
  bool wants_ipv4 = false;       // type A, class IN
  DnsStatus status = DnsStatus::ok;
};

// Gives nothing for a message that deserves no reply: one shorter than a header, or itself a reply.
std::optional<DnsQuery> parse_dns_query(std::string_view message);

// With no address the answer section is empty.
std::string write_dns_reply(const DnsQuery& query, DnsStatus status,
                            std::optional<IpAddress> ipv4 = std::nullopt);

}  // namespace postern

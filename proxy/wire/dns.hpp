// The DNS messages of the synthetic resolver. No query is ever sent on as it came.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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

// The types that get an answer. HTTPS and SVCB don't, since they carry addresses and ECH keys.
enum class DnsType : std::uint16_t {
  other = 0,
  a = 1,
  ns = 2,
  cname = 5,
  soa = 6,
  mx = 15,
  txt = 16,
  aaaa = 28,
  srv = 33,
  naptr = 35,
  caa = 257,
};

// `SRV`, for a type that a real resolver is asked about. Empty for the addresses and `other`.
std::string_view looked_up_as(DnsType type);

// What a real resolver said of one name and type.
struct DnsRecords {
  DnsStatus status = DnsStatus::ok;
  std::vector<std::string> data;  // each record's own, with no compressed name
};

inline constexpr std::size_t dns_datagram_bytes = 512;
inline constexpr std::size_t dns_stream_bytes = 0xffff;

struct DnsQuery {
  std::uint16_t id = 0;
  std::uint16_t flags = 0;
  std::string question;           // the question section as it came; empty if it can't be read
  std::optional<Hostname> name;   // set exactly when `status` is ok
  DnsType type = DnsType::other;  // `other` unless the class is IN
  DnsStatus status = DnsStatus::ok;
};

// Gives nothing for a message that deserves no reply: one shorter than a header, or itself a reply.
std::optional<DnsQuery> parse_dns_query(std::string_view message);

// With no address of the family that was asked for, the answer section is empty.
std::string write_dns_reply(const DnsQuery& query, DnsStatus status,
                            std::optional<IpAddress> address = std::nullopt);
// If the records need more than `room` bytes, the reply has none and says that it is truncated.
std::string write_dns_reply(const DnsQuery& query, const DnsRecords& records, std::size_t room);

}  // namespace postern

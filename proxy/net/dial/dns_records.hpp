#pragma once

#include "proxy/wire/dns.hpp"

namespace postern {

// The records of one type in a real resolver's reply, each written anew. Every other record stays
// behind, and with them the addresses. So does one that leads to something other than a host name.
Result<DnsRecords> read_dns_records(DnsType type, std::string_view untrusted);

}  // namespace postern

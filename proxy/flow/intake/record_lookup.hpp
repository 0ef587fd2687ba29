// Queries for records besides addresses, which only a real resolver can answer.
#pragma once

#include "proxy/session/session.hpp"
#include "proxy/wire/dns.hpp"

namespace postern {

bool needs_real_resolver(const DnsQuery& query);

// A flow like any other: decide, log, look up. A refused name has no records.
Task<DnsRecords> look_up_records(Session& session, Hostname name, DnsType type);

}  // namespace postern

// What is known about hosts that many customers share. The lists can never be complete.
#pragma once

#include "proxy/policy/rule.hpp"

namespace postern {

// These two compare names and ignore ports.
bool covers_names(const HostPattern& wide, const HostPattern& narrow);
bool shares_names(const HostPattern& one, const HostPattern& other);

// The ports that an allow rule with this pattern opens.
std::vector<PortRange> allowed_ports(const HostPattern& host);

// A host that the pattern covers and on which anyone can get an account, if there is one.
std::optional<std::string_view> multi_tenant_host_in(const HostPattern& pattern);
// For a wildcard: a domain in which strangers can get names that it covers, if there is one.
std::optional<std::string_view> shared_domain_in(const HostPattern& pattern);
bool is_over_public_suffix(const HostPattern& pattern);
// The model APIs that the pattern covers.
std::vector<HostPattern> model_apis_in(const HostPattern& pattern);

// Whether an allow rule lets a body or a stream out, other than a git fetch or a GraphQL query.
bool lets_data_out(const Rule& rule);

}  // namespace postern

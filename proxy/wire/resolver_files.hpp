// /etc/resolv.conf and /etc/hosts, for a process that is handed their text and can't open them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/core/names/address.hpp"
#include "proxy/core/names/hostname.hpp"

namespace postern {

struct ResolverFiles {
  // Keeps what a look-up needs, as printable ASCII.
  static ResolverFiles parse(std::string_view resolv_conf, std::string_view hosts_file);
  // Of every line of the hosts file that has this name, which is in lower case.
  std::vector<IpAddress> addresses_of(std::string_view name) const;

  std::vector<std::string> servers;  // addresses, a link-local one with its `%interface`
  std::vector<Hostname> search;      // the domains that complete a short name, in order
  // Lines of `ADDRESS NAME… `. It stays text, since a blocklist may have 100,000 of them.
  std::string hosts;
};

// Nothing if that would be too long a name.
std::optional<Hostname> completed_by(const Hostname& name, const Hostname& domain);

}  // namespace postern

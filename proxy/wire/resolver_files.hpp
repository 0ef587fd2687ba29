// /etc/resolv.conf and /etc/hosts, for a process that is handed their text and can't open them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proxy/core/names/address.hpp"

namespace postern {

struct ResolverFiles {
  // Keeps what a look-up needs, as printable ASCII.
  static ResolverFiles parse(std::string_view resolv_conf, std::string_view hosts_file);
  // Of every line of the hosts file that has this name, which is in lower case.
  std::vector<IpAddress> addresses_of(std::string_view name) const;

  std::vector<std::string> servers;  // addresses, a link-local one with its `%interface`
  // Lines of `ADDRESS NAME… `. It stays text, since a blocklist may have 100,000 of them.
  std::string hosts;
};

}  // namespace postern

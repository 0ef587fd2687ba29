// For a process that can open the files of the system's resolver.
#pragma once

#include "proxy/wire/resolver_files.hpp"

namespace postern {

inline constexpr const char* resolv_conf_path = "/etc/resolv.conf";
inline constexpr const char* hosts_path = "/etc/hosts";

// Like the C library, this takes a file that is missing or closed to us for an empty one.
Result<ResolverFiles> read_resolver_files();

std::string own_hostname();

}  // namespace postern

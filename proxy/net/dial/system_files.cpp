#include "proxy/net/dial/system_files.hpp"

#include <unistd.h>

#include <array>
#include <climits>

#include "proxy/core/files.hpp"

namespace postern {
namespace {

Result<std::string> read_resolver_file(const char* path) {
  constexpr std::size_t largest = 32U << 20U;
  if (::access(path, R_OK) != 0) return "";
  return read_file(path, largest);
}

}  // namespace

Result<ResolverFiles> read_resolver_files() {
  auto resolv_conf = read_resolver_file(resolv_conf_path);
  if (!resolv_conf) return pass(resolv_conf);
  auto hosts = read_resolver_file(hosts_path);
  if (!hosts) return pass(hosts);
  // Unless the file says otherwise, the machine's own domain is searched.
  if (const std::string name = own_hostname(); name.contains('.')) {
    resolv_conf->insert(0, fmt::format("domain {}\n", name.substr(name.find('.') + 1)));
  }
  return ResolverFiles::parse(*resolv_conf, *hosts);
}

std::string own_hostname() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace postern

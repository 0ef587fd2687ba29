#include "app/children/host_files.hpp"

#include <sys/stat.h>

#include "proxy/core/files.hpp"
#include "proxy/net/tls/context.hpp"
#include "sandbox-glue/trust/trust.hpp"

namespace postern {
namespace {

constexpr const char* resolv_conf_path = "/etc/resolv.conf";
constexpr const char* hosts_path = "/etc/hosts";
constexpr std::size_t largest_resolver_file = 32U << 20U;
constexpr std::chrono::seconds resolver_check_time{1};

// Like the C library, this takes a file that is missing or closed to us for an empty one.
Result<std::string> read_resolver_file(const char* path) {
  if (::access(path, R_OK) != 0) return "";
  return read_file(path, largest_resolver_file);
}

// Polled, since each file may be a link, a mount point, or replaced by a rename.
std::string resolver_files_version() {
  std::string version;
  for (const char* path : {resolv_conf_path, hosts_path}) {
    struct stat status{};
    if (::stat(path, &status) != 0) status = {};
    version += fmt::format("{} {} {}.{} ", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                           status.st_ctim.tv_nsec);
  }
  return version;
}

Task<> follow_from(std::string known, std::function<Task<Result<>>()> changed) {
  while (true) {
    co_await sleep_for(resolver_check_time);
    std::string current = resolver_files_version();
    if (current == known) continue;
    const auto told = co_await changed();
    if (told) known = std::move(current);
  }
}

}  // namespace

Result<> read_host_files(ConfigureProxy& message) {
  auto roots = read_system_roots(system_root_files());
  if (!roots) return pass(roots);
  message.system_roots_pem = certificates_in(*roots);
  // A message is JSON, which can't carry the bytes of a damaged block.
  std::erase_if(message.system_roots_pem,
                [](char c) { return static_cast<unsigned char>(c) > '~'; });

  auto resolv_conf = read_resolver_file(resolv_conf_path);
  if (!resolv_conf) return pass(resolv_conf);
  auto hosts = read_resolver_file(hosts_path);
  if (!hosts) return pass(hosts);
  message.resolver_files = ResolverFiles::parse(*resolv_conf, *hosts);
  return {};
}

Task<> follow_resolver_files(std::function<Task<Result<>>()> changed) {
  return follow_from(resolver_files_version(), std::move(changed));
}

}  // namespace postern

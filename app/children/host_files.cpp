#include "app/children/host_files.hpp"

#include <sys/stat.h>

#include "proxy/net/dial/system_files.hpp"
#include "proxy/net/tls/context.hpp"
#include "sandbox-glue/trust/trust.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds resolver_check_time{1};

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

  auto files = read_resolver_files();
  if (!files) return pass(files);
  message.resolver_files = std::move(*files);
  return {};
}

Task<> follow_resolver_files(std::function<Task<Result<>>()> changed) {
  return follow_from(resolver_files_version(), std::move(changed));
}

}  // namespace postern

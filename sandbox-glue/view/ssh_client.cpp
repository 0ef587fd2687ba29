#include "sandbox-glue/view/ssh_client.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "proxy/core/text.hpp"
#include "sandbox-glue/view/directory.hpp"
#include "sandbox-glue/view/system.hpp"

namespace postern::view {
namespace {

constexpr std::size_t most_ssh_config_files = 64;

struct SystemSshConfig {
  void read(const Path& file) {
    const auto place = resolve(file).path;
    if (files.size() == most_ssh_config_files || !is_file(place) || !files.insert(place).second)
      return;
    const auto text = replace_all(replace_all(small_file(place), "\t", " "), "=", " ");
    for (const auto line : split(text, '\n')) {
      const auto [keyword, rest] = split_once(trim(line), ' ');
      if (equals_ignoring_case(keyword, "GlobalKnownHostsFile") && trim(rest) != "none")
        append_all(known_hosts_files, {" ", rest});
      if (!equals_ignoring_case(keyword, "Include")) continue;
      for (const auto word : split(rest, ' ')) {
        if (!word.empty()) include(Path("/etc/ssh") / replace_all(word, "\"", ""));
      }
    }
  }

  void include(const Path& glob) {
    for (const auto& entry : list(resolve(glob.parent_path()).path)) {
      if (glob_matches(glob.filename().native(), entry.name)) read(glob.parent_path() / entry.name);
    }
  }

  std::set<Path> files;
  std::string known_hosts_files;
};

// Another user's file looks like nobody's inside, and ssh refuses to start if it includes one.
void show_as_own(Mounts& mounts, const Path& place) {
  struct stat status{};
  if (mounts.shows(place) && !mounts.is_writable(place) && ::stat(place.c_str(), &status) == 0 &&
      status.st_uid != ::getuid()) {
    mounts.add(place, MountKind::file, small_file(place));
  }
}

}  // namespace

Result<Environment> mount_ssh_client(Mounts& mounts, const ViewRequest& request) {
  const Path file =
      is_file("/etc/ssh/ssh_config") ? "/etc/ssh/ssh_config" : "/usr/etc/ssh/ssh_config";
  const auto place = resolve(file).path;
  SystemSshConfig system;
  system.read(file);
  for (const auto& included : system.files) {
    if (included != place) show_as_own(mounts, included);
  }
  if (request.known_hosts.empty()) return {};

  // ssh takes a key that any of its files has, so an older one in the home does no harm.
  const auto known_hosts = Path(own_directory) / "known_hosts";
  mounts.add(known_hosts, MountKind::file, request.known_hosts);
  auto config = fmt::format("GlobalKnownHostsFile {} /etc/ssh/ssh_known_hosts{}\n",
                            known_hosts.native(), system.known_hosts_files);
  if (request.resolver_address.empty()) {
    config += fmt::format(
        "Host * !localhost !127.* !::1\n  ProxyCommand {}/postern connect %h %p\nHost *\n",
        own_directory);
  }
  if (is_file(place) && mounts.shows(place)) {
    if (auto added = mounts.add_file(file, config + small_file(place)); !added) return pass(added);
    return {};
  }
  const auto own_config = Path(own_directory) / "ssh_config";
  mounts.add(own_config, MountKind::file, "Include ~/.ssh/config\n" + config);
  return Environment{{"GIT_SSH_COMMAND", "ssh -F " + own_config.native()}};
}

}  // namespace postern::view

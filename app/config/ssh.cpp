#include <cstdlib>

#include "app/config/sections.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/ssh/known_hosts.hpp"

namespace postern {

std::vector<std::filesystem::path> usual_known_hosts() {
  std::vector<std::filesystem::path> files{"/etc/ssh/ssh_known_hosts"};
  if (const char* home = std::getenv("HOME"); home != nullptr && *home == '/') {
    files.push_back(std::filesystem::path(home) / ".ssh/known_hosts");
  }
  return files;
}

HostKeySources read_host_key_sources(ConfigReader& reader, const YamlNode& credential,
                                     Config& config) {
  if (const auto* user = credential.find("user");
      user != nullptr && (!is_alnum_or("._-@+", user->text) || user->text.starts_with('-'))) {
    reader.error(*user, "an SSH `user` may hold only letters, digits and ._-@+");
  }
  const YamlNode absent;
  const YamlNode& node = credential.find("ssh") != nullptr ? *credential.find("ssh") : absent;
  reader.expect_keys(node, "`ssh`", {"known_hosts", "host_keys"});
  HostKeySources sources;
  for (const auto* item : ConfigReader::items(node.find("host_keys"))) {
    const auto line = reader.text(*item);
    if (!is_known_hosts_line(line)) {
      reader.error(*item,
                   "each of `host_keys` is a line of known_hosts, such as "
                   "\"git.example.com ssh-ed25519 AAAA...\"");
    }
    sources.lines += line + '\n';
  }
  if (config.author != ConfigAuthor::owner) {
    if (node.find("known_hosts") != nullptr || sources.lines.empty()) {
      reader.error(credential,
                   "a tenant's credential reads no file of this host; give its hosts' "
                   "keys as `ssh: {{host_keys: [\"HOST ssh-ed25519 AAAA...\"]}}`");
    }
    return sources;
  }
  for (const auto* item : ConfigReader::items(node.find("known_hosts"))) {
    sources.files.push_back(reader.path(*item));
    config.trusted_files.push_back(sources.files.back());
    if (is_missing(sources.files.back())) {
      reader.error(*item, "there is no file {}; make it with `ssh-keyscan`, and check its keys",
                   printable(sources.files.back().native()));
    }
  }
  sources.usual_files = node.find("known_hosts") == nullptr && node.find("host_keys") == nullptr;
  if (sources.usual_files) {
    for (const auto& file : usual_known_hosts()) add_once(config.trusted_if_present, file);
  }
  return sources;
}

}  // namespace postern

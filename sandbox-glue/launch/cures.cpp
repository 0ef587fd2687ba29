#include "sandbox-glue/launch/cures.hpp"

#include <unistd.h>

#include <algorithm>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::string apparmor_cure() {
  std::error_code ignored;
  return fmt::format(
      "AppArmor keeps user namespaces from programs that have no profile. Give Postern one:\n"
      "  echo 'abi <abi/4.0>, profile postern \"{}\" flags=(unconfined) {{ userns, }}' |\n"
      "    sudo tee /etc/apparmor.d/postern && sudo apparmor_parser -r /etc/apparmor.d/postern\n"
      "or lift the limit for every program until the next boot:\n"
      "  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
      std::filesystem::read_symlink("/proc/self/exe", ignored).native());
}

}  // namespace

std::string namespace_cure() {
  const auto is = [](const std::string& name, std::string_view value) {
    const auto text = read_file("/proc/sys/" + name);
    return text && trim(*text) == value;
  };
  for (const std::string limit : {"max_user_namespaces", "max_net_namespaces"}) {
    if (is("user/" + limit, "0")) {
      return fmt::format("They are turned off here. Run: sudo sysctl user.{}=15000", limit);
    }
  }
  if (is("kernel/unprivileged_userns_clone", "0")) {
    return "They are turned off here. Run: sudo sysctl kernel.unprivileged_userns_clone=1";
  }
  if (is("kernel/apparmor_restrict_unprivileged_userns", "1")) return apparmor_cure();
  return "A container or a chroot usually forbids this. Start a Docker container with\n"
         "  --security-opt seccomp=unconfined --security-opt apparmor=unconfined "
         "--security-opt systempaths=unconfined\n"
         "or keep the container as the sandbox, and put `postern serve` outside it.";
}

std::string warning_for_root(const std::vector<std::string>& command) {
  const auto nests = [](const std::string& word) {
    return word.contains("bwrap") || word.contains("unshare");
  };
  if (::getuid() != 0 || std::ranges::none_of(command, nests)) return {};
  return "under root, a nested sandbox can't mount a /proc of its own; if it needs one, run "
         "Postern as an ordinary user";
}

std::string bubblewrap_cure(std::string_view complaint) {
  if (complaint.contains("mount proc")) {
    return "Parts of /proc are masked here. Start a Docker container with "
           "--security-opt systempaths=unconfined.";
  }
  if (complaint.contains("namespace") || complaint.contains("uid map")) return namespace_cure();
  if (complaint.contains("Unknown option")) return "Install a newer bubblewrap.";
  if (complaint.contains("shared libraries")) {
    return "Postern's own libraries must be visible inside: name their directory with --read.";
  }
  return {};
}

}  // namespace postern

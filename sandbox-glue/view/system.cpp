#include "sandbox-glue/view/system.hpp"

#include <pwd.h>

#include <algorithm>
#include <array>
#include <set>

#include "proxy/core/text.hpp"
#include "proxy/io/process.hpp"
#include "proxy/net/dial/system_files.hpp"
#include "sandbox-glue/trust/java_store.hpp"
#include "sandbox-glue/trust/nss_store.hpp"
#include "sandbox-glue/trust/trust.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {
namespace {

// A read-only mount does not stop a connection to a socket, so /var and /nix come in pieces.
constexpr std::array system_directories{
    "/usr",
    "/etc",
    "/opt",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/var/lib/dpkg",
    "/var/lib/apt/lists",
    "/var/lib/rpm",
    "/var/lib/ca-certificates",
    "/var/cache/fontconfig",
    "/sys/devices/system/cpu",
    "/sys/kernel/mm/transparent_hugepage",
};

// What root, or a member of the right group, could read.
constexpr std::array system_secrets{
    "/etc/shadow",        "/etc/shadow-",         "/etc/gshadow",
    "/etc/gshadow-",      "/etc/ssl/private",     "/etc/pki/tls/private",
    "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/krb5.keytab",
    "/etc/letsencrypt",   "/etc/wireguard",       "/etc/NetworkManager/system-connections",
    "/etc/kubernetes",    "/etc/rancher",         "/etc/credstore",
    "/etc/postern",
};

void mask_if_readable(Mounts& mounts, const Path& path) {
  if (::access(path.c_str(), R_OK) == 0) mounts.mask(resolve(path).path);
}

Result<> replace_if_there(Mounts& mounts, const Path& path, std::string content) {
  std::error_code ignored;
  if (!std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) return {};
  return mounts.add_file(path, std::move(content));
}

// A server that listens on 127.0.0.1 must be found by the machine's name if it is outside.
std::string own_hosts_line() {
  const std::string name = own_hostname();
  const auto listed =
      ResolverFiles::parse("", small_file("/etc/hosts")).addresses_of(to_lower(name));
  const auto loopback = std::ranges::find_if(listed, [](const IpAddress& address) {
    return address.is_v4() && address.v4() >> 24U == 127;
  });
  return fmt::format("{} {}\n", loopback != listed.end() ? loopback->to_string() : "127.0.1.1",
                     name);
}

std::set<Path> java_stores_in_view(const Mounts& mounts, const Environment& host) {
  std::vector<Path> candidates{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"};
  std::vector<Path> installations{value_of(host, "JAVA_HOME")};
  if (const auto java = find_program("java", value_of(host, "PATH"))) {
    installations.push_back(resolve(*java).path.parent_path().parent_path());
  }
  for (const auto& jvm : list("/usr/lib/jvm")) installations.push_back("/usr/lib/jvm/" + jvm.name);
  for (const auto& installation : installations) {
    if (!installation.is_absolute()) continue;
    candidates.push_back(installation / "lib/security/cacerts");
    candidates.push_back(installation / "jre/lib/security/cacerts");
  }
  std::set<Path> stores;
  for (const auto& candidate : candidates) {
    if (!is_file(candidate)) continue;
    const auto store = resolve(candidate).path;
    if (mounts.shows(store) && !mounts.is_writable(store)) stores.insert(store);
  }
  return stores;
}

// In memory, since runs that share a home have different CAs.
Result<> mount_nss_store(Mounts& mounts, std::string_view ca_pem, const Path& home) {
  const auto directory = home / ".pki";
  const auto is_within = [&](const auto& row) { return contains(directory, row.first); };
  if (std::ranges::any_of(mounts.table(), is_within)) return {};  // the user shows their own
  auto store = nss_trust_store(ca_pem);
  if (!store) return pass(store);
  mounts.add(directory, MountKind::scratch);
  for (auto& [name, content] : *store) {
    mounts.add(directory / "nssdb" / name, MountKind::copy, std::move(content));
  }
  return {};
}

}  // namespace

uid_t uid_inside() {
  constexpr uid_t in_place_of_root = 1000;
  return ::getuid() == 0 ? in_place_of_root : ::getuid();
}

void mount_system(Mounts& mounts) {
  for (const char* directory : system_directories) {
    if (!is_folder(directory)) continue;
    const auto resolved = resolve(directory);
    if (!mounts.shows(resolved.path)) mounts.add(resolved.path, MountKind::read_only);
    mounts.add_links(resolved);
  }
  mounts.add("/proc", MountKind::proc);
  mounts.add("/dev", MountKind::dev);
  for (const char* directory : {"/tmp", "/var/tmp", "/run"}) {
    mounts.add(directory, MountKind::scratch);
  }
  mounts.add("/var/run", MountKind::link, "../run");

  for (const char* secret : system_secrets) mask_if_readable(mounts, secret);
  for (const auto& entry : list("/etc/ssh")) {
    if (entry.name.ends_with("_key")) mask_if_readable(mounts, "/etc/ssh/" + entry.name);
  }
}

Result<> mount_name_files(Mounts& mounts, const ViewRequest& request, const Path& home) {
  // The host's own entries would turn names into addresses, which no rule for a name matches.
  // Those for loopback come from the resolver, if there is one.
  const auto hosts =
      "127.0.0.1 localhost\n::1 localhost ip6-localhost\n" + own_hosts_line() + request.more_hosts;
  if (auto added = replace_if_there(mounts, "/etc/hosts", hosts); !added) return added;

  // With no `search`, the C library would complete every short name with the host's own domain.
  const auto resolver = request.resolver_address.empty()
                            ? std::string("# Names are resolved by the proxy.\n")
                            : fmt::format("nameserver {}\nsearch .\n", request.resolver_address);
  if (auto added = replace_if_there(mounts, "/etc/resolv.conf", resolver); !added) return added;

  // An account from LDAP or systemd-homed can't be looked up inside, nor root's by its uid there.
  const passwd* account = ::getpwuid(::getuid());
  if (account == nullptr) return {};
  const auto accounts = "\n" + small_file("/etc/passwd");
  if (account->pw_uid == uid_inside() &&
      accounts.contains(fmt::format("\n{}:", account->pw_name))) {
    return {};
  }
  return replace_if_there(mounts, "/etc/passwd",
                          fmt::format("{}:x:{}:{}::{}:/bin/sh{}", account->pw_name, uid_inside(),
                                      account->pw_gid, home.native(), accounts));
}

Result<Environment> mount_trust(Mounts& mounts, const ViewRequest& request, const Path& home) {
  auto bundle = merged_bundle(request.host_environment, request.ca_pem);
  if (!bundle) return pass(bundle);
  const auto bundle_file = Path(own_directory) / "ca-bundle.pem";
  const auto ca_file = Path(own_directory) / "ca.pem";
  mounts.add(bundle_file, MountKind::file, *bundle);
  mounts.add(ca_file, MountKind::file, certificates_in(request.ca_pem));
  for (const auto& place : distribution_bundles()) {
    if (mounts.shows(place)) mounts.add(place, MountKind::file, *bundle);
  }
  if (const auto stores = java_stores_in_view(mounts, request.host_environment); !stores.empty()) {
    const auto store = java_trust_store(*bundle);
    for (const auto& place : stores) mounts.add(place, MountKind::file, store);
  }
  if (auto added = mount_nss_store(mounts, request.ca_pem, home); !added) return pass(added);
  return trust_variables(bundle_file, ca_file);
}

}  // namespace postern::view

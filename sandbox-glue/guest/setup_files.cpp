#include "sandbox-glue/guest/setup_files.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace postern::guest {
namespace {

// The host's trust variables name this directory.
constexpr const char* setup_directory = "/run/postern";
constexpr const char* resolver_file = "/etc/resolv.conf";

std::string setup_path(std::string_view name) {
  return fmt::format("{}/{}", setup_directory, name);
}

// Empty if it can't be read.
std::string content_of(const std::string& path) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 16384> room{};
  for (ssize_t got = 0; (got = ::read(file.get(), room.data(), room.size())) > 0;) {
    content.append(room.data(), static_cast<std::size_t>(got));
  }
  return content;
}

// A program that starts meanwhile reads the old file or the new.
Result<> publish(const std::string& path, std::string_view content, mode_t mode = 0644) {
  auto draft = path + ".XXXXXX";
  const UniqueFd file(::mkostemp(draft.data(), O_CLOEXEC));
  if (file && ::fchmod(file.get(), mode) == 0 &&
      ::write(file.get(), content.data(), content.size()) == std::ssize(content) &&
      ::rename(draft.c_str(), path.c_str()) == 0) {
    return {};
  }
  auto failure = fail_errno("cannot write {}", path);
  if (file) ::unlink(draft.c_str());
  return failure;
}

// A file with no placeholder is the user's own, and may be the only copy of a real login.
bool may_replace(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return true;
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  return status.st_size == 0 || content_of(path).contains("postern_placeholder_");
}

Result<> place_file(const HostLink& host, std::string_view credential, std::string path) {
  auto content = host.fetch(fmt::format("/files/{}", credential));
  if (!content) return pass(content);
  if (path.starts_with("~/")) {
    const char* home = std::getenv("HOME");
    path.replace(0, 1, home != nullptr && *home != '\0' ? home : "/root");
  }
  if (!may_replace(path)) return fail("{} holds no placeholder, so it stays as it is", path);
  for (auto end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    ::mkdir(path.substr(0, end).c_str(), 0700);
  }
  return publish(path, *content, 0600);
}

// One that can't be written costs a warning, and the rest goes on.
void place_credentials_files(const HostLink& host) {
  const auto warn_of = [](const auto& outcome) {
    if (!outcome) std::fprintf(stderr, "postern-guest: %s\n", outcome.error().message.c_str());
  };
  const auto list = host.fetch("/files");
  warn_of(list);
  if (!list) return;
  for (std::string_view rest = *list; rest.contains('\n');) {
    const auto line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    const auto space = line.find(' ');
    warn_of(place_file(host, line.substr(0, space), std::string(line.substr(space + 1))));
  }
}

std::string guest_roots() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (auto roots = content_of(path); !roots.empty()) return roots + "\n";
  }
  return "";
}

}  // namespace

Result<std::string> write_setup_files(const HostLink& host, bool with_proxy_variables) {
  const std::string query = with_proxy_variables ? "?trust&proxy" : "?trust";
  auto certificate = host.fetch("/ca.pem");
  if (!certificate) return certificate;
  auto known_hosts = host.fetch("/known_hosts");
  if (!known_hosts) return known_hosts;
  auto exports = host.fetch("/env" + query);
  if (!exports) return exports;
  auto list = host.fetch("/env.list" + query);
  if (!list) return list;

  ::mkdir("/run", 0755);
  ::mkdir(setup_directory, 0755);
  auto done = publish(setup_path("ca.pem"), *certificate);
  if (done) done = publish(setup_path("bundle.pem"), guest_roots() + *certificate);
  if (done) done = publish(setup_path("known_hosts"), *known_hosts);
  if (done) done = publish(setup_path("env.list"), *list);
  if (done) done = publish(setup_path("env"), *exports);
  if (!done) return pass(done);
  place_credentials_files(host);
  return exports;
}

bool has_proxy_variables() {
  return content_of(setup_path("env.list")).contains("\nhttps_proxy=");
}

Result<> use_own_resolver() {
  constexpr std::string_view content = "nameserver 127.0.0.1\n";
  if (content_of(resolver_file) == content) return {};
  const auto own = setup_path("resolv.conf");
  if (auto written = publish(own, content); !written) return written;
  if (::mount(own.c_str(), resolver_file, nullptr, MS_BIND, nullptr) == 0) return {};
  ::mkdir("/etc", 0755);
  return publish(resolver_file, content);
}

}  // namespace postern::guest

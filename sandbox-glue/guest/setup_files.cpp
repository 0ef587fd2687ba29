#include "sandbox-glue/guest/setup_files.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>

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
Result<> publish(const std::string& path, std::string_view content) {
  const auto draft = fmt::format("{}.{}", path, ::getpid());
  const UniqueFd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!file || ::write(file.get(), content.data(), content.size()) != std::ssize(content) ||
      ::rename(draft.c_str(), path.c_str()) != 0) {
    return fail_errno("cannot write {}", path);
  }
  return {};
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

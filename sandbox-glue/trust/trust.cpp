#include "sandbox-glue/trust/trust.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/tls/context.hpp"

namespace postern {
namespace {

constexpr std::string_view certificate_begin = "-----BEGIN CERTIFICATE-----";

// Empty if it is not base64.
std::string der_of_pem_body(std::string body) {
  std::erase_if(body, [](char c) { return std::string_view(" \t\r\n").contains(c); });
  // Only the strict form: with padding, and not URL-safe.
  return body.size() % 4 == 0 && !body.contains('_') ? from_base64(body).value_or("") : "";
}

}  // namespace

std::vector<std::filesystem::path> distribution_bundles() {
  constexpr std::array usual_places{
      "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, NixOS
      "/etc/pki/tls/certs/ca-bundle.crt",                   // Fedora, RHEL
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // newer Fedora
      "/etc/ssl/ca-bundle.pem",                             // openSUSE
      "/etc/ssl/cert.pem",                                  // Alpine
  };
  std::vector<std::filesystem::path> bundles;
  for (const char* place : usual_places) {
    std::error_code missing;
    auto path = std::filesystem::canonical(place, missing);
    if (!missing) add_once(bundles, std::move(path));
  }
  return bundles;
}

std::optional<std::filesystem::path> system_roots_file(const Environment& host) {
  if (auto named = value_of(host, "SSL_CERT_FILE"); !named.empty()) return named;
  const auto bundles = distribution_bundles();
  if (bundles.empty()) return std::nullopt;
  return bundles.front();
}

std::vector<std::filesystem::path> system_root_directories(const Environment& host) {
  const std::string named = value_of(host, "SSL_CERT_DIR");
  std::vector<std::filesystem::path> directories;
  for (const auto directory : split(named, ':')) {
    std::error_code ignored;
    if (!directory.empty()) add_once(directories, std::filesystem::absolute(directory, ignored));
  }
  return directories;
}

std::vector<std::string> system_root_files(const Environment& host) {
  std::vector<std::string> files;
  if (const auto file = system_roots_file(host)) files.push_back(*file);
  for (const auto& directory : system_root_directories(host)) {
    std::error_code missing;
    if (std::filesystem::is_directory(directory, missing)) files.push_back(directory);
  }
  return files;
}

Result<std::string> merged_bundle(const Environment& host, std::string_view ca_pem) {
  const auto files = system_root_files(host);
  const auto roots = files.empty() ? std::string() : read_system_roots(files);
  if (!roots) {
    return fail("{} (the system's root certificates; SSL_CERT_FILE chooses the file)",
                roots.error().message);
  }
  return certificates_in(*roots) + certificates_in(ca_pem);
}

std::string certificates_in(std::string_view pem) {
  constexpr std::string_view end = "-----END CERTIFICATE-----";
  std::string certificates;
  certificates.reserve(pem.size() + 1);
  std::unordered_set<std::string_view> seen;
  for (auto start = pem.find(certificate_begin); start != pem.npos;
       start = pem.find(certificate_begin)) {
    pem.remove_prefix(start);
    // A block that is cut short must not swallow the key that follows it.
    const auto marker = std::min(pem.find("-----", certificate_begin.size()), pem.size());
    if (pem.substr(marker).starts_with(end) && seen.insert(pem.substr(0, marker)).second) {
      certificates.append(pem.substr(0, marker + end.size())).push_back('\n');
    }
    pem.remove_prefix(marker);
  }
  return certificates;
}

std::vector<std::string> der_certificates_in(std::string_view pem) {
  std::vector<std::string> certificates;
  for (auto start = pem.find(certificate_begin); start != pem.npos;
       start = pem.find(certificate_begin)) {
    pem.remove_prefix(start + certificate_begin.size());
    auto der = der_of_pem_body(std::string(pem.substr(0, pem.find('-'))));
    if (!der.empty()) certificates.push_back(std::move(der));
  }
  return certificates;
}

}  // namespace postern

// The certificates that a sandbox trusts.
#pragma once

#include <optional>

#include "sandbox-glue/environment.hpp"

namespace postern {

// The distribution's bundles that exist here, with symbolic links resolved.
std::vector<std::filesystem::path> distribution_bundles();

// `SSL_CERT_FILE` if it is set, else the distribution's bundle, if there is one.
std::optional<std::filesystem::path> system_roots_file(const Environment& host);
// Those in `SSL_CERT_DIR`, whether they exist or not.
std::vector<std::filesystem::path> system_root_directories(const Environment& host);
// That file and those of the directories that exist, as `read_system_roots` takes them.
std::vector<std::string> system_root_files(const Environment& host = process_environment());

// The system's roots and then `ca_pem`. Nothing is decoded, since that takes some 50 ms.
Result<std::string> merged_bundle(const Environment& host, std::string_view ca_pem);

// Only the certificate blocks of `pem`, each once: a bundle may share its file with a private key.
std::string certificates_in(std::string_view pem);
// The same, each as DER.
std::vector<std::string> der_certificates_in(std::string_view pem);

}  // namespace postern

#pragma once

#include <map>
#include <string>
#include <string_view>

#include "proxy/core/result.hpp"

namespace postern::view {

// The files, by name, of an NSS database that trusts the certificates of a PEM bundle to issue for
// TLS servers. Chromium reads no other store, and writes to this one on first use.
Result<std::map<std::string, std::string>> nss_trust_store(std::string_view bundle);

}  // namespace postern::view

#pragma once

#include <string>
#include <string_view>

namespace postern::view {

// The certificates of a PEM bundle as a JKS file with the usual password, `changeit`. A JVM reads
// that even where its own store is PKCS #12, and `keytool` would take a second to write it.
std::string java_trust_store(std::string_view bundle);

}  // namespace postern::view

#include "sandbox-glue/trust/java_store.hpp"

#include <array>
#include <cstdint>

#include <fmt/core.h>
#include <openssl/evp.h>

#include "sandbox-glue/trust/trust.hpp"

namespace postern::view {
namespace {

void append_jks_number(std::string& out, std::uint64_t value, unsigned bytes) {
  while (bytes-- > 0) out.push_back(static_cast<char>(value >> (8 * bytes)));
}

void append_jks_bytes(std::string& out, std::string_view bytes, unsigned length_bytes) {
  append_jks_number(out, bytes.size(), length_bytes);
  out += bytes;
}

std::string jks_checksum(std::string_view store) {
  std::string input;
  for (const char c : std::string_view("changeit")) input.append({'\0', c});
  input.append("Mighty Aphrodite").append(store);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(input.data(), input.size(), digest.data(), &size, EVP_sha1(), nullptr);
  return {digest.begin(), digest.begin() + size};
}

}  // namespace

std::string java_trust_store(std::string_view bundle) {
  constexpr std::uint64_t magic = 0xFEEDFEED;
  constexpr std::uint64_t version = 2;
  constexpr std::uint64_t trusted_certificate = 2;

  std::string entries;
  std::uint64_t count = 0;
  for (const auto& der : der_certificates_in(bundle)) {
    append_jks_number(entries, trusted_certificate, 4);
    append_jks_bytes(entries, fmt::format("root-{}", ++count), 2);
    append_jks_number(entries, 0, 8);  // when it was added
    append_jks_bytes(entries, "X.509", 2);
    append_jks_bytes(entries, der, 4);
  }
  std::string store;
  for (const auto field : {magic, version, count}) append_jks_number(store, field, 4);
  store += entries;
  return store + jks_checksum(store);
}

}  // namespace postern::view

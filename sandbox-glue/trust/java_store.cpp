#include "sandbox-glue/trust/java_store.hpp"

#include <cstdint>

#include <fmt/core.h>

#include "proxy/core/crypto.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "sandbox-glue/trust/trust.hpp"

namespace postern::view {
namespace {

void append_jks_bytes(std::string& out, std::string_view bytes, unsigned length_bytes) {
  append_number(bytes.size(), length_bytes, out);
  out += bytes;
}

std::string jks_checksum(std::string_view store) {
  std::string input;
  for (const char c : std::string_view("changeit")) input.append({'\0', c});
  return sha1(input.append("Mighty Aphrodite").append(store));
}

}  // namespace

std::string java_trust_store(std::string_view bundle) {
  constexpr std::uint64_t magic = 0xFEEDFEED;
  constexpr std::uint64_t version = 2;
  constexpr std::uint64_t trusted_certificate = 2;

  std::string entries;
  std::uint64_t count = 0;
  for (const auto& der : der_certificates_in(bundle)) {
    append_number(trusted_certificate, 4, entries);
    append_jks_bytes(entries, fmt::format("root-{}", ++count), 2);
    append_number(0, 8, entries);  // when it was added
    append_jks_bytes(entries, "X.509", 2);
    append_jks_bytes(entries, der, 4);
  }
  std::string store;
  for (const auto field : {magic, version, count}) append_number(field, 4, store);
  store += entries;
  return store + jks_checksum(store);
}

}  // namespace postern::view

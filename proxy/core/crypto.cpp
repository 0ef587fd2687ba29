#include "proxy/core/crypto.hpp"

#include <sys/random.h>

#include <cerrno>

#include <openssl/evp.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/ensure.hpp"

namespace postern {

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  for (std::size_t filled = 0; filled < count;) {
    const auto got = ::getrandom(bytes.data() + filled, count - filled, 0);
    ensure(got > 0 || errno == EINTR, "the kernel gives random bytes");
    if (got > 0) filled += static_cast<std::size_t>(got);
  }
  return bytes;
}

std::string random_id(std::size_t length) {
  constexpr std::string_view alphabet = "0123456789abcdefghjkmnpqrstvwxyz";
  std::string id = random_bytes(length);
  for (char& c : id) c = alphabet[static_cast<unsigned char>(c) % alphabet.size()];
  return id;
}

std::string sha256(std::string_view bytes) {
  // Looking the algorithm up costs more than hashing an audit record.
  static const CPtr<EVP_MD, EVP_MD_free> algorithm(EVP_MD_fetch(nullptr, "SHA256", nullptr));
  std::string digest(32, '\0');
  ensure(EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                    nullptr, algorithm.get(), nullptr) == 1,
         "OpenSSL has SHA-256");
  return digest;
}

}  // namespace postern

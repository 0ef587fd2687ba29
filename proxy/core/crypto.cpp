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
  // Looking the algorithm up, or making a context, costs more than hashing an audit record.
  static const CPtr<EVP_MD, EVP_MD_free> algorithm(EVP_MD_fetch(nullptr, "SHA256", nullptr));
  thread_local const CPtr<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  std::string digest(32, '\0');
  ensure(context && EVP_DigestInit_ex2(context.get(), algorithm.get(), nullptr) == 1 &&
             EVP_DigestUpdate(context.get(), bytes.data(), bytes.size()) == 1 &&
             EVP_DigestFinal_ex(context.get(), reinterpret_cast<unsigned char*>(digest.data()),
                                nullptr) == 1,
         "OpenSSL has SHA-256");
  return digest;
}

std::string sha1(std::string_view bytes) {
  std::string digest(20, '\0');
  const bool made =
      EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                 nullptr, EVP_sha1(), nullptr) == 1;
  return made ? digest : std::string();
}

}  // namespace postern

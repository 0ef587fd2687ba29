#include "proxy/core/secret.hpp"

#include <openssl/crypto.h>

namespace postern {

Secret Secret::take(std::string& text) {
  Secret secret(text);
  wipe(text);
  return secret;
}

Secret::~Secret() {
  if (!bytes_.empty()) OPENSSL_cleanse(bytes_.data(), bytes_.size());
}

bool Secret::equals(std::string_view other) const {
  return other.size() == bytes_.size() &&
         CRYPTO_memcmp(other.data(), bytes_.data(), other.size()) == 0;
}

void wipe(std::string& text) {
  text.resize(text.capacity());
  OPENSSL_cleanse(text.data(), text.size());
  text.clear();
}

}  // namespace postern

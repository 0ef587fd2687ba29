// Keeps the secrets that must outlast a restart from being written in the clear.
#pragma once

#include <filesystem>

#include "proxy/core/result.hpp"
#include "proxy/core/secret.hpp"

namespace postern {

// AES-256-GCM. What was sealed for one `purpose` opens for no other.
class Sealer {
 public:
  // The key is read at first use. With `may_create`, a missing one is made by `seal` and
  // `load_key`. Never by `unseal`: a new key would open nothing, and stand in the way of the right
  // one.
  Sealer(std::filesystem::path key_file, bool may_create)
      : key_file_(std::move(key_file)), may_create_(may_create) {}

  // Gives base64.
  Result<std::string> seal(std::string_view purpose, std::string_view secret);
  Result<Secret> unseal(std::string_view purpose, std::string_view sealed);
  Result<> load_key();

 private:
  Result<> read_key();

  std::filesystem::path key_file_;
  bool may_create_;
  Secret key_;  // empty until it has been read
};

}  // namespace postern

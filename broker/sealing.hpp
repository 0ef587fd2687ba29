// Keeps the secrets that must outlast a restart from being written in the clear.
#pragma once

#include <filesystem>
#include <optional>

#include "proxy/core/result.hpp"
#include "proxy/core/secret.hpp"

namespace postern {

// AES-256-GCM. What was sealed for one `purpose` opens for no other.
class Sealer {
 public:
  // The key is read at first use, and with `may_create` made if the file is missing.
  Sealer(std::filesystem::path key_file, bool may_create)
      : key_file_(std::move(key_file)), may_create_(may_create) {}

  // Gives base64.
  Result<std::string> seal(std::string_view purpose, std::string_view secret);
  Result<Secret> unseal(std::string_view purpose, std::string_view sealed);
  Result<> load_key();

 private:
  std::filesystem::path key_file_;
  bool may_create_;
  std::optional<Secret> key_;
};

}  // namespace postern

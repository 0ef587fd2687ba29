// Keeps the secrets that must outlast a restart from being written in the clear.
#pragma once

#include <filesystem>

#include "proxy/core/result.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/unique_fd.hpp"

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

// Every broker shares `NAME.lock` in the state directory, and a change of key needs it alone.
inline constexpr std::string_view sealing_lock_name = "sealing";
// In the state directory while only some of its files have the new key.
inline constexpr std::string_view resealed_files_name = "resealed";

// The key does not change while the descriptor lives. Fails in the middle of a change.
Result<UniqueFd> hold_off_resealing(const std::filesystem::path& state_directory);

}  // namespace postern

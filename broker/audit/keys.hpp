// The Ed25519 keys that sign the audit log.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "proxy/core/result.hpp"

struct evp_pkey_st;

namespace postern {

// Where a state directory keeps them.
inline std::filesystem::path audit_key_directory(const std::filesystem::path& state_directory) {
  return state_directory / "audit-key";
}

class AuditPublicKeys {
 public:
  // Of every key that the directory has held. None if it does not exist.
  static Result<AuditPublicKeys> load(const std::filesystem::path& key_directory);
  // One or more `PUBLIC KEY` blocks.
  Result<> add_pem(std::string_view pem);

  bool empty() const { return keys_.empty(); }
  bool contains(const std::string& id) const { return keys_.contains(id); }
  bool verifies(const std::string& id, std::string_view message, std::string_view signature) const;
  std::string pem() const;

 private:
  friend class AuditKey;
  std::map<std::string, std::shared_ptr<evp_pkey_st>> keys_;
};

// The private key. The proxy never has one.
class AuditKey {
 public:
  // Processes that start together end up with the same key.
  static Result<AuditKey> load_or_create(const std::filesystem::path& key_directory);

  // The first 16 hex digits of the SHA-256 of the raw public key.
  const std::string& id() const { return id_; }
  AuditPublicKeys public_key() const;
  // In base64. Any thread may call it.
  std::string sign(std::string_view message) const;

 private:
  std::shared_ptr<evp_pkey_st> key_;
  std::string id_;
};

}  // namespace postern

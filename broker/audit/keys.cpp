#include "broker/audit/keys.hpp"

#include <unistd.h>

#include <openssl/err.h>
#include <openssl/evp.h>

#include "broker/x509.hpp"
#include "proxy/core/c_ptr.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/ensure.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t ed25519_key_bytes = 32;
constexpr std::string_view private_key_name = "private";
constexpr std::string_view private_key_format = "postern-audit-key 1 ed25519 ";
constexpr std::string_view pem_begin = "-----BEGIN PUBLIC KEY-----";
constexpr std::string_view pem_end = "-----END PUBLIC KEY-----";
// An Ed25519 SubjectPublicKeyInfo is always these bytes and the key (RFC 8410). OpenSSL's general
// decoders would add milliseconds to every start.
constexpr std::string_view ed25519_info_prefix{"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00",
                                               12};

const unsigned char* as_key_bytes(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

std::string raw_public_key(const EVP_PKEY* key) {
  std::string raw(ed25519_key_bytes, '\0');
  std::size_t size = raw.size();
  ensure(EVP_PKEY_get_raw_public_key(key, reinterpret_cast<unsigned char*>(raw.data()), &size) == 1,
         "an Ed25519 key has a public part");
  return raw;
}

std::string audit_key_id(const EVP_PKEY* key) {
  return to_hex(sha256(raw_public_key(key))).substr(0, 16);
}

std::string audit_key_pem(const EVP_PKEY* key) {
  return fmt::format("{}\n{}\n{}\n", pem_begin,
                     to_base64(std::string(ed25519_info_prefix) + raw_public_key(key)), pem_end);
}

Result<> create_audit_key(const std::filesystem::path& key_directory) {
  if (auto made = make_private_directory(key_directory); !made) return made;
  std::string seed = random_bytes(ed25519_key_bytes);
  std::string text = fmt::format("{}{}\n", private_key_format, to_base64(seed));
  wipe(seed);
  return create_file_once(key_directory / private_key_name, Secret::take(text).reveal());
}

}  // namespace

Result<AuditPublicKeys> AuditPublicKeys::load(const std::filesystem::path& key_directory) {
  AuditPublicKeys keys;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(key_directory, error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().extension() != ".pem") continue;
    auto pem = read_file(entry->path());
    if (!pem) return pass(pem);
    if (auto added = keys.add_pem(*pem); !added) {
      return fail("{}: {}", entry->path().native(), added.error().message);
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return fail("cannot read {}: {}", key_directory.native(), error.message());
  }
  return keys;
}

Result<> AuditPublicKeys::add_pem(std::string_view pem) {
  if (!pem.contains(pem_begin))
    return fail("it holds no public key; `postern audit key` prints one");
  for (auto at = pem.find(pem_begin); at != std::string_view::npos; at = pem.find(pem_begin)) {
    pem.remove_prefix(at + pem_begin.size());
    const auto info = from_base64(trim(pem.substr(0, pem.find(pem_end)))).value_or("");
    if (!info.starts_with(ed25519_info_prefix)) return fail("it is not an Ed25519 public key");
    const auto raw = std::string_view(info).substr(ed25519_info_prefix.size());
    std::shared_ptr<EVP_PKEY> key(
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, as_key_bytes(raw), raw.size()),
        EVP_PKEY_free);
    if (!key) return fail("it is not an Ed25519 public key");
    keys_[audit_key_id(key.get())] = key;
  }
  return {};
}

bool AuditPublicKeys::verifies(const std::string& id, std::string_view message,
                               std::string_view signature) const {
  const auto key = keys_.find(id);
  const auto bytes = from_base64(signature);
  if (key == keys_.end() || !bytes || to_base64(*bytes) != signature) return false;
  const CPtr<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  const bool good =
      EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key->second.get()) == 1 &&
      EVP_DigestVerify(context.get(), as_key_bytes(*bytes), bytes->size(), as_key_bytes(message),
                       message.size()) == 1;
  ERR_clear_error();
  return good;
}

std::string AuditPublicKeys::pem() const {
  std::string text;
  for (const auto& [id, key] : keys_) text += audit_key_pem(key.get());
  return text;
}

Result<AuditKey> AuditKey::load_or_create(const std::filesystem::path& key_directory) {
  const auto path = key_directory / private_key_name;
  if (::access(path.c_str(), F_OK) != 0) {
    if (auto made = create_audit_key(key_directory); !made) return pass(made);
  }
  auto text = read_file(path);
  if (!text) return pass(text);
  const Secret content = Secret::take(*text);
  std::string seed;
  if (content.reveal().starts_with(private_key_format)) {
    seed = from_base64(trim(content.reveal().substr(private_key_format.size()))).value_or("");
  }
  if (seed.size() != ed25519_key_bytes) {
    return fail(
        "{} is not an audit key of version 1; restore it, upgrade Postern, or move it away to get "
        "a new key",
        path.native());
  }
  AuditKey key;
  key.key_.reset(
      EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, as_key_bytes(seed), seed.size()),
      EVP_PKEY_free);
  wipe(seed);
  if (!key.key_) return fail("OpenSSL cannot make an Ed25519 key");
  key.id_ = audit_key_id(key.key_.get());
  const auto public_path = key_directory / (key.id_ + ".pem");
  if (::access(public_path.c_str(), F_OK) != 0) {
    auto written = replace_file(public_path, audit_key_pem(key.key_.get()), 0644);
    if (!written) return pass(written);
  }
  return key;
}

AuditPublicKeys AuditKey::public_key() const {
  AuditPublicKeys keys;
  keys.keys_[id_] = key_;
  return keys;
}

std::string AuditKey::sign(std::string_view message) const {
  return to_base64(x509::signature_of(message, *key_, nullptr));
}

}  // namespace postern

#include "broker/sealing.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <openssl/evp.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"

namespace postern {
namespace {

constexpr std::size_t sealing_key_bytes = 32;
constexpr std::size_t seal_nonce_bytes = 12;
constexpr int seal_tag_bytes = 16;

const unsigned char* cipher_input(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// Works on `text` in place. Encrypting fills `tag`, and decrypting checks it.
bool run_gcm(bool encrypt, const Secret& key, std::string_view nonce, std::string_view purpose,
             std::string& text, std::string& tag) {
  const CPtr<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> owner(EVP_CIPHER_CTX_new());
  EVP_CIPHER_CTX* cipher = owner.get();
  auto* data = reinterpret_cast<unsigned char*>(text.data());
  int size = 0;
  return cipher != nullptr &&
         EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, cipher_input(key.reveal()),
                           cipher_input(nonce), encrypt ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher, nullptr, &size, cipher_input(purpose),
                          static_cast<int>(purpose.size())) == 1 &&
         EVP_CipherUpdate(cipher, data, &size, data, static_cast<int>(text.size())) == 1 &&
         (encrypt ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, seal_tag_bytes, tag.data()) == 1) &&
         EVP_CipherFinal_ex(cipher, data + size, &size) == 1 &&
         (!encrypt ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, seal_tag_bytes, tag.data()) == 1);
}

}  // namespace

Result<> Sealer::load_key() {
  if (!key_.empty()) return {};
  if (may_create_ && is_missing(key_file_)) {
    std::string fresh = random_bytes(sealing_key_bytes);
    if (auto saved = create_file_once(key_file_, Secret::take(fresh).reveal()); !saved)
      return saved;
  }
  return read_key();
}

Result<> Sealer::read_key() {
  if (!key_.empty()) return {};
  auto content = read_file(key_file_, limits::secret_bytes);
  if (!content) return fail("the sealing key: {}", content.error().message);
  const Secret material = Secret::take(*content);
  if (material.reveal().size() < sealing_key_bytes) {
    return fail("the sealing key {} needs at least {} random bytes", key_file_.native(),
                sealing_key_bytes);
  }
  std::string digest = sha256(material.reveal());
  key_ = Secret::take(digest);
  return {};
}

Result<std::string> Sealer::seal(std::string_view purpose, std::string_view secret) {
  if (auto loaded = load_key(); !loaded) return pass(loaded);
  const std::string nonce = random_bytes(seal_nonce_bytes);
  std::string text(secret);
  std::string tag(seal_tag_bytes, '\0');
  if (!run_gcm(true, key_, nonce, purpose, text, tag)) return fail("cannot seal a secret");
  return to_base64(nonce + tag + text);
}

Result<Secret> Sealer::unseal(std::string_view purpose, std::string_view sealed) {
  if (auto loaded = read_key(); !loaded) return pass(loaded);
  const std::string bytes = from_base64(sealed).value_or("");
  if (bytes.size() >= seal_nonce_bytes + seal_tag_bytes) {
    std::string tag = bytes.substr(seal_nonce_bytes, seal_tag_bytes);
    std::string text = bytes.substr(seal_nonce_bytes + seal_tag_bytes);
    if (run_gcm(false, key_, bytes.substr(0, seal_nonce_bytes), purpose, text, tag)) {
      return Secret::take(text);
    }
  }
  return fail("it is damaged, or was sealed with another key than {}", key_file_.native());
}

Result<UniqueFd> hold_off_resealing(const std::filesystem::path& state_directory) {
  // Where there is no such directory, nothing is sealed yet.
  if (is_missing(state_directory)) return UniqueFd();
  const auto path = state_directory / fmt::format("{}.lock", sealing_lock_name);
  UniqueFd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock) return fail_errno("cannot open {}", path.native());
  if (::flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return fail("the sealing key is being changed; try again when 'postern state reseal' is done");
  }
  if (is_missing(state_directory / resealed_files_name)) return lock;
  return fail("a change of the sealing key was cut short; 'postern state reseal' finishes it");
}

}  // namespace postern

#include "broker/certificate_authority.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "proxy/core/files.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {
namespace {

using Days = std::chrono::days;

constexpr Days backdating{7};  // for guests that resume with an old clock
constexpr Days root_life{3650};
constexpr Days leaf_life{30};
constexpr std::size_t pem_file_limit = std::size_t{1} << 20U;

Result<x509::Certificate> make_root(EVP_PKEY& key, WallTime now) {
  return x509::make_root(key, {now - backdating, now + root_life});
}

Result<x509::Key> load_key(const std::filesystem::path& path) {
  auto text = read_file(path, pem_file_limit);
  if (!text) return fail("the CA's key: {}", text.error().message);
  const Secret pem = Secret::take(*text);
  auto key = x509::parse_private_key(pem.reveal());
  if (!key && pem.reveal().contains("ENCRYPTED")) {
    return fail("the CA's key {} has a passphrase; remove it with `openssl pkey`", path.native());
  }
  if (!key) return fail("{} holds no private key in PEM form", path.native());
  if (!x509::is_strong_rsa(*key) && EVP_PKEY_is_a(key.get(), "EC") != 1) {
    return fail("clients would refuse the CA's key {}; use EC, or RSA of at least {} bits",
                path.native(), x509::least_rsa_bits);
  }
  return key;
}

// Why clients would refuse leaves below this certificate.
Result<> check_issuer(X509& certificate, WallTime now) {
  if (X509_check_ca(&certificate) != 1) {
    return fail("is not a CA's: it needs basicConstraints CA:TRUE and keyUsage keyCertSign");
  }
  if ((X509_get_extended_key_usage(&certificate) & (XKU_SSL_SERVER | XKU_ANYEKU)) == 0) {
    return fail("may not issue for servers: its extendedKeyUsage needs serverAuth");
  }
  const auto validity = x509::validity_of(certificate);
  if (now >= validity.until) {
    return fail("expired at {}; replace it", format_time(validity.until));
  }
  if (now < validity.from) {
    return fail("is not valid until {}; check the clock", format_time(validity.from));
  }
  return {};
}

// Puts the certificate of this key first and each issuer after it, and drops the rest.
std::vector<x509::Certificate> chain_from(const EVP_PKEY& key,
                                          std::vector<x509::Certificate> certificates) {
  std::vector<x509::Certificate> chain;
  const auto comes_next = [&](const x509::Certificate& candidate) {
    return chain.empty() ? X509_check_private_key(candidate.get(), &key) == 1
                         : X509_check_issued(candidate.get(), chain.back().get()) == X509_V_OK;
  };
  while (true) {
    const auto next = std::ranges::find_if(certificates, comes_next);
    if (next == certificates.end()) break;
    chain.push_back(std::move(*next));
    certificates.erase(next);
  }
  ERR_clear_error();
  return chain;
}

// The certificate is written last. A key without one was left by a crash, and is used.
Result<> create_files(const CaFiles& files, WallTime now) {
  for (const auto& path : {files.key, files.certificate}) {
    if (auto made = make_private_directory(path.parent_path()); !made) return made;
  }
  const auto directory = files.key.parent_path();
  const UniqueFd lock(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock || ::flock(lock.get(), LOCK_EX) != 0) {
    return fail_errno("cannot lock {}", directory.native());
  }
  if (!is_missing(files.certificate)) return {};
  if (is_missing(files.key)) {
    const Secret pem = x509::private_pem(*x509::make_p256_key());
    if (auto saved = replace_file(files.key, pem.reveal()); !saved) return saved;
  }
  auto key = load_key(files.key);
  if (!key) return pass(key);
  auto root = make_root(**key, now);
  if (!root) return pass(root);
  return replace_file(files.certificate, x509::to_pem(**root), 0644);
}

}  // namespace

CertificateAuthority::CertificateAuthority(x509::Key key, std::vector<x509::Certificate> chain)
    : key_(std::move(key)), chain_(std::move(chain)) {
  for (const auto& certificate : chain_) {
    expires_at_ = std::min(expires_at_, x509::validity_of(*certificate).until);
    const bool is_root = X509_self_signed(certificate.get(), 0) == 1;
    if (!is_root) intermediates_pem_ += x509::to_pem(*certificate);
  }
}

Result<CertificateAuthority> CertificateAuthority::make_in_memory(WallTime now) {
  auto key = x509::make_p256_key();
  auto root = make_root(*key, now);
  if (!root) return pass(root);
  std::vector<x509::Certificate> chain;
  chain.push_back(std::move(*root));
  return CertificateAuthority(std::move(key), std::move(chain));
}

Result<CertificateAuthority> CertificateAuthority::load(const CaFiles& files, WallTime now) {
  const std::string& path = files.certificate.native();
  auto text = read_file(path, pem_file_limit);
  if (!text) return fail("the CA's certificate: {}", text.error().message);
  auto certificates = x509::parse_certificates(*text);
  wipe(*text);  // the key may be in the same file
  if (certificates.empty()) return fail("{} is not a file of certificates in PEM form", path);
  auto key = load_key(files.key);
  if (!key) return pass(key);

  auto chain = chain_from(**key, std::move(certificates));
  if (chain.empty()) {
    return fail("the CA's key {} does not match any certificate in {}", files.key.native(), path);
  }
  for (const auto& certificate : chain) {
    if (const auto usable = check_issuer(*certificate, now); !usable) {
      return fail("{} certificate in {} {}", certificate == chain.front() ? "the" : "an issuer's",
                  path, usable.error().message);
    }
  }
  return CertificateAuthority(std::move(*key), std::move(chain));
}

Result<CertificateAuthority> CertificateAuthority::load_or_create(const CaFiles& files,
                                                                  WallTime now) {
  if (is_missing(files.certificate)) {
    if (auto created = create_files(files, now); !created) return pass(created);
  }
  auto authority = load(files, now);
  if (authority) return authority;
  return fail("{}. To have a new CA made, remove {} and {}", authority.error().message,
              files.certificate.native(), files.key.native());
}

std::string CertificateAuthority::trusted_pem() const {
  std::string pem;
  for (const auto& certificate : chain_) pem += x509::to_pem(*certificate);
  return pem;
}

const ssh_key::Private& CertificateAuthority::ssh_host_key() {
  if (!ssh_host_key_) ssh_host_key_ = ssh_key::Private::derive_host_key(*key_);
  return *ssh_host_key_;
}

Result<Leaf> CertificateAuthority::issue(const Host& host, std::string_view public_key_pem,
                                         WallTime now) {
  if (now >= expires_at_) {
    return fail("Postern's CA expired at {}; replace it and restart", format_time(expires_at_));
  }
  if (public_key_pem != leaf_key_pem_) {
    leaf_key_pem_ = public_key_pem;
    leaf_key_ = x509::parse_public_key(public_key_pem);
  }
  if (!leaf_key_ || !x509::is_p256(*leaf_key_)) return fail("a leaf needs a P-256 public key");

  const x509::Validity validity{now - backdating, std::min(now + leaf_life, expires_at_)};
  auto leaf = x509::make_leaf(host, *leaf_key_, validity, *chain_.front(), *key_);
  if (!leaf) return pass(leaf);
  return Leaf{x509::to_pem(**leaf) + intermediates_pem_, now + (validity.until - now) / 2};
}

}  // namespace postern

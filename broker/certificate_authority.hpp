// The CA that a sandbox trusts, and the leaves with which the proxy answers for origins.
#pragma once

#include <filesystem>

#include "broker/ssh/key.hpp"
#include "broker/x509.hpp"
#include "proxy/ipc/lease_messages.hpp"

namespace postern {

struct CaFiles {
  std::filesystem::path certificate;  // the CA's own, and for an intermediate those above it
  std::filesystem::path key;
};

class CertificateAuthority {
 public:
  static Result<CertificateAuthority> make_in_memory(WallTime now);
  static Result<CertificateAuthority> load(const CaFiles& files, WallTime now);
  // Processes that do this at the same time all get the same CA.
  static Result<CertificateAuthority> load_or_create(const CaFiles& files, WallTime now);

  // What a sandbox must trust.
  std::string trusted_pem() const;
  // A leaf for this host alone. The key must be on P-256.
  Result<Leaf> issue(const Host& host, std::string_view public_key_pem, WallTime now);
  // What the proxy presents over SSH. It lasts as long as the CA, and is stored nowhere.
  const ssh_key::Private& ssh_host_key();

 private:
  CertificateAuthority(x509::Key key, std::vector<x509::Certificate> chain);

  x509::Key key_;
  std::vector<x509::Certificate> chain_;  // ours first
  std::string intermediates_pem_;
  WallTime expires_at_ = WallTime::max();
  // The proxy has one key, and parsing it costs more than signing.
  std::string leaf_key_pem_;
  x509::Key leaf_key_;
  std::optional<ssh_key::Private> ssh_host_key_;
};

}  // namespace postern

#include "proxy/net/tls/identity.hpp"

#include <algorithm>

#include <openssl/err.h>
#include <openssl/pem.h>

namespace postern {
namespace {

CPtr<BIO, BIO_free> pem_input(std::string_view pem) {
  return CPtr<BIO, BIO_free>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

// OpenSSL would ask the terminal.
int no_passphrase(char* /*text*/, int /*size*/, int /*writing*/, void* /*unused*/) {
  return -1;
}

}  // namespace

CertificateChain read_certificate_chain(std::string_view pem) {
  const auto in = pem_input(pem);
  CertificateChain chain;
  while (X509* certificate = PEM_read_bio_X509(in.get(), nullptr, no_passphrase, nullptr)) {
    chain.emplace_back(certificate);
  }
  ERR_clear_error();
  return chain;
}

Result<std::shared_ptr<const ClientIdentity>> ClientIdentity::parse(std::string_view chain_pem,
                                                                    const Secret& key_pem) {
  auto identity = std::make_shared<ClientIdentity>();
  auto& [chain, key] = *identity;
  key.reset(
      PEM_read_bio_PrivateKey(pem_input(key_pem.reveal()).get(), nullptr, no_passphrase, nullptr));
  chain = read_certificate_chain(key_pem.reveal());
  if (chain.empty()) chain = read_certificate_chain(chain_pem);
  if (!key) return fail("its source gives no private key in PEM, or one with a passphrase");
  const auto leaf = std::ranges::find_if(chain, [&identity](const auto& certificate) {
    return X509_check_private_key(certificate.get(), identity->key_.get()) == 1;
  });
  ERR_clear_error();
  if (leaf == chain.end()) {
    return fail("its key does not match its certificate; after a renewal, reload the config");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(leaf->get())) < 0) {
    return fail("its certificate has expired");
  }
  std::rotate(chain.begin(), leaf, leaf + 1);
  return identity;
}

bool ClientIdentity::give_to(SSL* ssl) const {
  // Some servers ask only once they have seen the path.
  SSL_set_post_handshake_auth(ssl, 1);
  return SSL_use_cert_and_key(ssl, chain_.front().get(), key_.get(), nullptr, 1) == 1 &&
         std::all_of(chain_.begin() + 1, chain_.end(), [ssl](const auto& certificate) {
           return SSL_add1_chain_cert(ssl, certificate.get()) == 1;
         });
}

}  // namespace postern

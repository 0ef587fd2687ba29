#include "proxy/net/tls/context.hpp"

#include <algorithm>
#include <functional>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/ensure.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

const unsigned char* as_octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

// In the order of preference, each after its length.
const std::string_view& protocol_list(Alpn alpn) {
  static constexpr std::string_view http1 = "\x08http/1.1\x08http/1.0";
  static constexpr std::string_view either = "\x02h2\x08http/1.1\x08http/1.0";
  static constexpr std::string_view postgres = "\x0apostgresql";
  if (alpn == Alpn::postgres) return postgres;
  return alpn == Alpn::http1 ? http1 : either;
}

SslContextPtr make_tls_context(const SSL_METHOD* method) {
  SslContextPtr context(SSL_CTX_new(method));
  ensure(context != nullptr, "OpenSSL can be set up");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_ciphersuites(
      context.get(), "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  return context;
}

int verify_with_roots(X509_STORE_CTX* verification, void* roots) {
  X509_STORE* store = X509_STORE_CTX_get0_store(verification);
  const auto* chain = X509_STORE_CTX_get0_untrusted(verification);
  for (int at = 0; at < sk_X509_num(chain); ++at) {
    static_cast<Roots*>(roots)->supply(sk_X509_value(chain, at), store);
  }
  return X509_verify_cert(verification) == 1 ? 1 : 0;
}

bool expect_host(SSL* ssl, const Host& host) {
  const std::string text = host.to_string();
  if (host.address() != nullptr) {
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), text.c_str()) == 1;
  }
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  if (SSL_set_tlsext_host_name(ssl, text.c_str()) != 1 || SSL_set1_host(ssl, text.c_str()) != 1) {
    return false;
  }
  // OpenSSL lets no wildcard cover a name with an underscore, as curl and browsers do. Like them,
  // this takes one whole label, above at least two.
  const auto dot = text.find('.');
  if (!text.contains('_') || dot == text.rfind('.')) return true;
  return SSL_add1_host(ssl, ("*" + text.substr(dot)).c_str()) == 1;
}

bool lacks_root(const SSL* ssl) {
  const long result = SSL_get_verify_result(ssl);
  return result == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
         result == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE ||
         result == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN ||
         result == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT;
}

// As OpenSSL looks them up: `1a2b3c4d.0`.
bool has_hashed_name(const std::filesystem::path& path) {
  const std::string name = path.filename();
  return name.size() > 9 && name.find_first_not_of("0123456789abcdef") == 8 && name[8] == '.' &&
         name.find_first_not_of("0123456789", 9) == std::string::npos;
}

// The files that OpenSSL would use. In a directory that was never hashed, all, as Go takes them.
std::string read_root_directory(const std::filesystem::path& directory) {
  constexpr std::size_t largest_file = 4U << 20U;
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code broken;
    if (entry->is_regular_file(broken)) files.push_back(entry->path());
  }
  if (std::ranges::any_of(files, has_hashed_name))
    std::erase_if(files, std::not_fn(has_hashed_name));
  std::ranges::sort(files);
  std::string pem;
  for (const auto& file : files)
    pem.append(read_file(file, largest_file).value_or("")).append("\n");
  return pem;
}

int select_protocol(SSL* ssl, const unsigned char** chosen, unsigned char* chosen_length,
                    const unsigned char* offered, unsigned offered_length, void* /*unused*/) {
  const auto& accepted = *static_cast<const std::string_view*>(SSL_get_app_data(ssl));
  const int outcome =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_length, as_octets(accepted),
                            static_cast<unsigned>(accepted.size()), offered, offered_length);
  // With no match the handshake goes on, so that the refusal can name the rule that is needed.
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

}  // namespace

Result<std::string> read_system_roots(const std::vector<std::string>& files) {
  if (files.empty()) return read_file(X509_get_default_cert_file()).value_or("");
  std::string pem;
  for (const auto& file : files) {
    std::error_code ignored;
    auto text =
        std::filesystem::is_directory(file, ignored) ? read_root_directory(file) : read_file(file);
    if (!text) return text;
    pem.append(*text).append("\n");
  }
  return pem;
}

SSL_CTX* ClientTls::context() {
  if (!context_) {
    context_ = make_tls_context(TLS_client_method());
    SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_cert_verify_callback(context_.get(), verify_with_roots, &roots_);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context_.get()), X509_V_FLAG_PARTIAL_CHAIN);
  }
  return context_.get();
}

Task<Result<std::unique_ptr<TlsStream>>> ClientTls::connect(std::unique_ptr<Stream> lower,
                                                            Host host, Alpn offer,
                                                            const ClientIdentity* identity) {
  SslPtr ssl(SSL_new(context()));
  auto protocols = protocol_list(offer);
  if (offer != Alpn::postgres) protocols.remove_suffix(std::string_view("\x08http/1.0").size());
  if (!ssl || !expect_host(ssl.get(), host) ||
      SSL_set_alpn_protos(ssl.get(), as_octets(protocols),
                          static_cast<unsigned>(protocols.size())) != 0) {
    ERR_clear_error();
    co_return fail("TLS cannot be set up for that name");
  }
  if (identity != nullptr && !identity->give_to(ssl.get())) {
    const char* reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    co_return fail("the client certificate can't be used: {}", reason != nullptr ? reason : "");
  }
  SSL_set_connect_state(ssl.get());
  const SSL* state = ssl.get();
  auto stream = std::make_unique<TlsStream>(std::move(lower), std::move(ssl));
  auto shaken = co_await stream->handshake();
  if (!shaken && lacks_root(state)) {
    co_return fail("{}; a private CA belongs in `{}`", shaken.error().message, roots_key_);
  }
  if (!shaken) co_return pass(shaken);
  co_return std::move(stream);
}

ServerTls::ServerTls()
    : context_(make_tls_context(TLS_server_method())),
      key_(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")) {
  ensure(key_ != nullptr, "OpenSSL can make a key");
  SSL_CTX_set_num_tickets(context_.get(), 1);
  SSL_CTX_set_alpn_select_cb(context_.get(), select_protocol, nullptr);
}

std::string ServerTls::public_key_pem() const {
  const CPtr<BIO, BIO_free> out(BIO_new(BIO_s_mem()));
  ensure(PEM_write_bio_PUBKEY(out.get(), key_.get()) == 1, "a public key can be written");
  char* text = nullptr;
  const auto length = BIO_get_mem_data(out.get(), &text);
  return {text, static_cast<std::size_t>(length)};
}

Result<std::shared_ptr<const CertificateChain>> ServerTls::parse_chain(std::string_view pem) {
  auto chain = std::make_shared<const CertificateChain>(read_certificate_chain(pem));
  if (chain->empty()) return fail("the leaf certificate can't be read");
  return chain;
}

std::unique_ptr<TlsStream> ServerTls::accept(std::unique_ptr<Stream> lower,
                                             const CertificateChain& chain, std::string_view scope,
                                             Alpn accepted) {
  SslPtr ssl(SSL_new(context_.get()));
  ensure(ssl != nullptr, "there is memory for TLS");
  // If one of these fails there is no certificate, and the handshake says so.
  SSL_use_cert_and_key(ssl.get(), chain.front().get(), key_.get(), nullptr, 1);
  for (std::size_t at = 1; at < chain.size(); ++at) {
    SSL_add1_chain_cert(ssl.get(), chain[at].get());
  }
  const std::string digest = sha256(scope);
  SSL_set_session_id_context(ssl.get(), as_octets(digest), static_cast<unsigned>(digest.size()));
  SSL_set_app_data(ssl.get(), const_cast<std::string_view*>(&protocol_list(accepted)));
  SSL_set_accept_state(ssl.get());
  return std::make_unique<TlsStream>(std::move(lower), std::move(ssl));
}

}  // namespace postern

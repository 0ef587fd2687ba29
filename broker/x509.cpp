#include "broker/x509.hpp"

#include <array>
#include <ctime>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/ensure.hpp"

namespace postern::x509 {
namespace {

using Bio = CPtr<BIO, BIO_free>;

constexpr int serial_bits = 127;

Bio reader_of(std::string_view text) {
  return Bio(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
}

Bio writer_to(const BIO_METHOD* memory) {
  Bio writer(BIO_new(memory));
  ensure(writer != nullptr, "there is memory for PEM");
  return writer;
}

std::string_view content_of(const Bio& bio) {
  char* data = nullptr;
  const auto size = BIO_get_mem_data(bio.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) {
  return -1;
}

WallTime to_wall_time(const ASN1_TIME* time) {
  std::tm parts{};
  if (ASN1_TIME_to_tm(time, &parts) != 1) return {};
  return std::chrono::sys_seconds(std::chrono::seconds(::timegm(&parts)));
}

bool set_time(ASN1_TIME* field, WallTime time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch();
  return ASN1_TIME_set(field, seconds.count()) != nullptr;
}

// A certificate in the making, which remembers whether every step worked.
class Draft {
 public:
  Draft(EVP_PKEY& key, Validity validity) {
    const CPtr<BIGNUM, BN_free> serial(BN_new());
    ensure(certificate_ != nullptr, "there is memory for a certificate");
    ensure(serial != nullptr, "there is memory for its serial number");
    note(X509_set_version(get(), X509_VERSION_3) == 1);
    note(BN_rand(serial.get(), serial_bits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1);
    note(BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(get())) != nullptr);
    note(set_time(X509_getm_notBefore(get()), validity.from));
    note(set_time(X509_getm_notAfter(get()), validity.until));
    note(X509_set_pubkey(get(), &key) == 1);
  }

  X509* get() const { return certificate_.get(); }

  void add_name(int nid, const std::string& text) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.c_str());
    note(X509_NAME_add_entry_by_NID(X509_get_subject_name(get()), nid, MBSTRING_ASC, bytes, -1, -1,
                                    0) == 1);
  }

  void add_extension(int nid, const std::string& value, X509* issuer = nullptr) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, issuer, get(), nullptr, nullptr, 0);
    const CPtr<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_nconf_nid(nullptr, &context, nid, value.c_str()));
    if (!extension) return note(false);
    note(X509_add_ext(get(), extension.get(), -1) == 1);
  }

  Result<Certificate> sign(const X509& issuer, EVP_PKEY& issuer_key) {
    note(X509_set_issuer_name(get(), X509_get_subject_name(&issuer)) == 1);
    if (good_ && X509_sign(get(), &issuer_key, digest_for(issuer_key)) > 0) {
      return std::move(certificate_);
    }
    const char* reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return fail("cannot make a certificate: {}", reason != nullptr ? reason : "OpenSSL failed");
  }

 private:
  void note(bool worked) { good_ &= worked; }

  static const EVP_MD* digest_for(const EVP_PKEY& key) {
    const int curve_bits = EVP_PKEY_is_a(&key, "EC") == 1 ? EVP_PKEY_get_bits(&key) : 0;
    if (curve_bits > 384) return EVP_sha512();
    return curve_bits > 256 ? EVP_sha384() : EVP_sha256();
  }

  Certificate certificate_{X509_new()};
  bool good_ = true;
};

std::string short_key_id(const X509& certificate) {
  const ASN1_BIT_STRING* key = X509_get0_pubkey_bitstr(&certificate);
  const std::string_view bytes(reinterpret_cast<const char*>(ASN1_STRING_get0_data(key)),
                               static_cast<std::size_t>(ASN1_STRING_length(key)));
  return to_hex(sha256(bytes).substr(0, 6));
}

}  // namespace

Key make_p256_key() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  ensure(key != nullptr, "OpenSSL makes P-256 keys");
  return key;
}

bool is_strong_rsa(const EVP_PKEY& key) {
  return EVP_PKEY_is_a(&key, "RSA") == 1 && EVP_PKEY_get_bits(&key) >= least_rsa_bits;
}

bool is_p256(const EVP_PKEY& key) {
  std::array<char, 64> group{};
  return EVP_PKEY_get_group_name(&key, group.data(), group.size(), nullptr) == 1 &&
         std::string_view(group.data()) == SN_X9_62_prime256v1;
}

std::string signature_of(std::string_view message, EVP_PKEY& key, const EVP_MD* digest) {
  const CPtr<EVP_MD_CTX, EVP_MD_CTX_free> signer(EVP_MD_CTX_new());
  auto size = static_cast<std::size_t>(EVP_PKEY_get_size(&key));
  std::string signature(size, '\0');
  ensure(signer != nullptr, "there is memory for a signature");
  ensure(EVP_DigestSignInit(signer.get(), nullptr, digest, nullptr, &key) == 1,
         "OpenSSL has the digest");
  ensure(
      EVP_DigestSign(signer.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(message.data()), message.size()) == 1,
      "a private key can sign");
  signature.resize(size);
  return signature;
}

Key parse_private_key(std::string_view pem) {
  Key key(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, no_passphrase, nullptr));
  ERR_clear_error();
  return key;
}

Key parse_public_key(std::string_view pem) {
  Key key(PEM_read_bio_PUBKEY(reader_of(pem).get(), nullptr, no_passphrase, nullptr));
  ERR_clear_error();
  return key;
}

std::vector<Certificate> parse_certificates(std::string_view pem) {
  const Bio reader = reader_of(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, no_passphrase, nullptr)) {
    certificates.emplace_back(next);
  }
  const bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!reached_end) certificates.clear();
  return certificates;
}

std::string to_pem(const X509& certificate) {
  const Bio writer = writer_to(BIO_s_mem());
  ensure(PEM_write_bio_X509(writer.get(), &certificate) == 1, "a certificate encodes");
  return std::string(content_of(writer));
}

Secret private_pem(const EVP_PKEY& key) {
  const Bio writer = writer_to(BIO_s_secmem());
  ensure(PEM_write_bio_PrivateKey(writer.get(), &key, nullptr, nullptr, 0, nullptr, nullptr) == 1,
         "a key encodes");
  return Secret(content_of(writer));
}

Validity validity_of(const X509& certificate) {
  return {to_wall_time(X509_get0_notBefore(&certificate)),
          to_wall_time(X509_get0_notAfter(&certificate))};
}

Result<Certificate> make_root(EVP_PKEY& key, Validity validity) {
  Draft root(key, validity);
  root.add_name(NID_organizationName, "Postern");
  root.add_name(NID_commonName, "Postern CA " + short_key_id(*root.get()));
  root.add_extension(NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
  root.add_extension(NID_key_usage, "critical,keyCertSign,cRLSign");
  root.add_extension(NID_subject_key_identifier, "hash");
  return root.sign(*root.get(), key);
}

Result<Certificate> make_leaf(const Host& host, EVP_PKEY& key, Validity validity, X509& issuer,
                              EVP_PKEY& issuer_key) {
  const std::string name = host.to_string();
  Draft leaf(key, validity);
  leaf.add_name(NID_organizationName, "Postern");
  if (host.name() != nullptr && name.size() <= ub_common_name) leaf.add_name(NID_commonName, name);
  leaf.add_extension(NID_basic_constraints, "critical,CA:FALSE");
  leaf.add_extension(NID_key_usage, "critical,digitalSignature");
  leaf.add_extension(NID_ext_key_usage, "serverAuth");
  leaf.add_extension(NID_subject_alt_name, (host.name() != nullptr ? "DNS:" : "IP:") + name);
  leaf.add_extension(NID_subject_key_identifier, "hash");
  if (X509_get0_subject_key_id(&issuer) != nullptr) {
    leaf.add_extension(NID_authority_key_identifier, "keyid:always", &issuer);
  }
  return leaf.sign(issuer, issuer_key);
}

}  // namespace postern::x509

#include "broker/ssh/key.hpp"

#include <algorithm>
#include <array>

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/param_build.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/ensure.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern::ssh_key {
namespace {

using Number = CPtr<BIGNUM, BN_clear_free>;

constexpr std::string_view ed25519_type = "ssh-ed25519";
constexpr std::string_view rsa_type = "ssh-rsa";
constexpr std::size_t ed25519_bytes = 32;
constexpr std::string_view openssh_label = "OPENSSH PRIVATE KEY";
constexpr std::string_view openssh_magic{"openssh-key-v1\0", 15};

struct Curve {
  std::string_view type;
  const char* group;
  const EVP_MD* (*digest)();

  std::string_view name() const { return type.substr(type.rfind('-') + 1); }
};
constexpr std::array curves{Curve{"ecdsa-sha2-nistp256", SN_X9_62_prime256v1, EVP_sha256},
                            Curve{"ecdsa-sha2-nistp384", SN_secp384r1, EVP_sha384},
                            Curve{"ecdsa-sha2-nistp521", SN_secp521r1, EVP_sha512}};

const Curve* curve_of(std::string_view type) {
  const auto* found = std::ranges::find(curves, type, &Curve::type);
  return found == curves.end() ? nullptr : found;
}

const unsigned char* octets(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

std::string mpint(const BIGNUM& number) {
  // A leading zero keeps a set top bit from being read as a sign.
  const int size = BN_is_zero(&number) == 1 ? 0 : BN_num_bits(&number) / 8 + 1;
  std::string bytes(static_cast<std::size_t>(size), '\0');
  BN_bn2binpad(&number, reinterpret_cast<unsigned char*>(bytes.data()), size);
  return bytes;
}

Number read_mpint(ByteReader& reader) {
  const auto bytes = reader.counted(4);
  Number number(BN_bin2bn(octets(bytes), static_cast<int>(bytes.size()), nullptr));
  ensure(number != nullptr, "there is memory for a number");
  return number;
}

std::string mpint_at(const EVP_PKEY& key, const char* name) {
  BIGNUM* found = nullptr;
  ensure(EVP_PKEY_get_bn_param(&key, name, &found) == 1, "a key has its numbers");
  return mpint(*Number(found));
}

// Empty if it has none.
std::string octets_at(const EVP_PKEY& key, const char* name) {
  std::string bytes(256, '\0');
  std::size_t size = 0;
  const int got = EVP_PKEY_get_octet_string_param(
      &key, name, reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), &size);
  bytes.resize(got == 1 ? size : 0);
  return bytes;
}

// Empty for a kind of key that is not for SSH.
std::string public_key_of(EVP_PKEY& key) {
  if (EVP_PKEY_is_a(&key, "ED25519") == 1)
    return strings({ed25519_type, octets_at(key, OSSL_PKEY_PARAM_PUB_KEY)});
  if (x509::is_strong_rsa(key)) {
    return strings(
        {rsa_type, mpint_at(key, OSSL_PKEY_PARAM_RSA_E), mpint_at(key, OSSL_PKEY_PARAM_RSA_N)});
  }
  std::array<char, 64> group{};
  EVP_PKEY_get_group_name(&key, group.data(), group.size(), nullptr);
  for (const Curve& curve : curves) {
    if (std::string_view(group.data()) != curve.group) continue;
    EVP_PKEY_set_utf8_string_param(&key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
                                   "uncompressed");
    return strings({curve.type, curve.name(), octets_at(key, OSSL_PKEY_PARAM_PUB_KEY)});
  }
  return "";
}

x509::Key ed25519_from(std::string_view seed) {
  return x509::Key(
      EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, octets(seed), seed.size()));
}

using Parameters = CPtr<OSSL_PARAM_BLD, OSSL_PARAM_BLD_free>;

x509::Key key_from(const char* algorithm, const Parameters& given) {
  const CPtr<OSSL_PARAM, OSSL_PARAM_free> parameters(OSSL_PARAM_BLD_to_param(given.get()));
  const CPtr<EVP_PKEY_CTX, EVP_PKEY_CTX_free> maker(
      EVP_PKEY_CTX_new_from_name(nullptr, algorithm, nullptr));
  EVP_PKEY* made = nullptr;
  if (parameters && maker && EVP_PKEY_fromdata_init(maker.get()) == 1)
    EVP_PKEY_fromdata(maker.get(), &made, EVP_PKEY_KEYPAIR, parameters.get());
  return x509::Key(made);
}

// Null if the numbers make no key.
x509::Key read_private_fields(ByteReader& reader) {
  const auto type = reader.counted(4);
  if (type == ed25519_type) {
    reader.counted(4);
    return ed25519_from(reader.counted(4).substr(0, ed25519_bytes));
  }
  const Parameters given(OSSL_PARAM_BLD_new());
  ensure(given != nullptr, "there is memory for a key");
  if (const Curve* curve = curve_of(type)) {
    reader.counted(4);
    const auto point = reader.counted(4);
    const Number scalar = read_mpint(reader);
    if (!reader.ok()) return nullptr;
    OSSL_PARAM_BLD_push_utf8_string(given.get(), OSSL_PKEY_PARAM_GROUP_NAME, curve->group, 0);
    OSSL_PARAM_BLD_push_octet_string(given.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(),
                                     point.size());
    OSSL_PARAM_BLD_push_BN(given.get(), OSSL_PKEY_PARAM_PRIV_KEY, scalar.get());
    return key_from("EC", given);
  }
  if (type != rsa_type) return nullptr;
  const std::array numbers{read_mpint(reader), read_mpint(reader), read_mpint(reader)};
  OSSL_PARAM_BLD_push_BN(given.get(), OSSL_PKEY_PARAM_RSA_N, numbers[0].get());
  OSSL_PARAM_BLD_push_BN(given.get(), OSSL_PKEY_PARAM_RSA_E, numbers[1].get());
  OSSL_PARAM_BLD_push_BN(given.get(), OSSL_PKEY_PARAM_RSA_D, numbers[2].get());
  return key_from("RSA", given);
}

std::unexpected<Error> needs_agent(std::string_view what) {
  return fail("the key {}; load it with ssh-add, and use `source: {{type: ssh_agent}}`", what);
}

// `text` follows the first line. The format is that of OpenSSH's PROTOCOL.key.
Result<x509::Key> read_openssh_key(std::string_view text) {
  std::string encoded(text.substr(0, text.find('-')));
  std::erase_if(encoded, [](char c) { return c <= ' '; });
  auto decoded = from_base64(encoded).value_or("");
  wipe(encoded);
  const Secret bytes = Secret::take(decoded);
  ByteReader reader(bytes.reveal());
  if (reader.bytes(openssh_magic.size()) != openssh_magic) return nullptr;
  const auto cipher = reader.counted(4);
  reader.counted(4);  // how a passphrase becomes a key, and with what options
  reader.counted(4);
  const auto keys = reader.number(4);
  const auto public_key = reader.counted(4);
  ByteReader fields(reader.counted(4));
  if (!reader.ok() || keys != 1) return nullptr;
  if (cipher != "none") return needs_agent("has a passphrase");
  if (type_of(public_key).starts_with("sk-")) return needs_agent("is on a security key");
  fields.bytes(8);  // for checking a passphrase
  return read_private_fields(fields);
}

// A damaged key may fail to sign, which must not stop the broker, or sign what nobody can verify.
bool signs_correctly(EVP_PKEY& key) {
  const CPtr<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  constexpr std::string_view message = "trial";
  std::vector<unsigned char> signature(static_cast<std::size_t>(EVP_PKEY_get_size(&key)));
  std::size_t size = signature.size();
  return context && EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, &key) == 1 &&
         EVP_DigestSign(context.get(), signature.data(), &size, octets(message), message.size()) ==
             1 &&
         EVP_MD_CTX_reset(context.get()) == 1 &&
         EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, &key) == 1 &&
         EVP_DigestVerify(context.get(), signature.data(), size, octets(message), message.size()) ==
             1;
}

}  // namespace

std::string strings(std::initializer_list<std::string_view> pieces) {
  std::string out;
  for (const auto piece : pieces) {
    append_number(piece.size(), 4, out);
    out += piece;
  }
  return out;
}

std::string armored(std::string_view label, std::string_view bytes) {
  constexpr std::size_t width = 70;
  const std::string encoded = to_base64(bytes);
  std::string text = fmt::format("-----BEGIN {}-----\n", label);
  for (std::size_t at = 0; at < encoded.size(); at += width)
    text.append(encoded, at, width).push_back('\n');
  return text + fmt::format("-----END {}-----\n", label);
}

std::string_view type_of(std::string_view key) {
  return ByteReader(key).counted(4);
}

std::string fingerprint(std::string_view key) {
  const auto encoded = to_base64(sha256(key));
  return "SHA256:" + encoded.substr(0, encoded.find('='));
}

std::string line_of(std::string_view key) {
  return fmt::format("{} {}", type_of(key), to_base64(key));
}

bool is_rsa(std::string_view key) {
  return type_of(key).starts_with(rsa_type);
}

bool is_certificate(std::string_view key) {
  return type_of(key).contains("-cert-");
}

Result<Private> Private::parse(std::string_view text) {
  const auto first_line = fmt::format("-----BEGIN {}-----", openssh_label);
  Result<x509::Key> key;
  if (const auto at = text.find(first_line); at != text.npos) {
    key = read_openssh_key(text.substr(at + first_line.size()));
  } else if (text.contains("ENCRYPTED PRIVATE KEY-----") || text.contains("4,ENCRYPTED")) {
    key = needs_agent("has a passphrase");
  } else {
    key = x509::parse_private_key(text);
  }
  if (!key) return pass(key);
  auto public_key = *key ? public_key_of(**key) : "";
  const bool works = !public_key.empty() && signs_correctly(**key);
  ERR_clear_error();
  if (works) return Private(std::move(*key), std::move(public_key));
  return fail(
      "it is not a private key in OpenSSH's format or PEM: Ed25519, ECDSA, or RSA of at least {} "
      "bits",
      x509::least_rsa_bits);
}

Private Private::derive_host_key(const EVP_PKEY& parent) {
  const Secret pem = x509::private_pem(parent);
  constexpr std::string_view purpose = "Postern's SSH host key";
  std::string seed(ed25519_bytes, '\0');
  const bool derived =
      EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, pem.reveal().data(),
                pem.reveal().size(), octets(purpose), purpose.size(),
                reinterpret_cast<unsigned char*>(seed.data()), seed.size(), nullptr) != nullptr;
  auto key = ed25519_from(seed);
  wipe(seed);
  ensure(derived && key != nullptr, "OpenSSL has HMAC and Ed25519");
  auto public_key = public_key_of(*key);
  return {std::move(key), std::move(public_key)};
}

std::string Private::sign(std::string_view data, RsaDigest digest) const {
  const auto type = type_of(public_key_);
  if (type == ed25519_type) return strings({type, x509::signature_of(data, *key_, nullptr)});
  if (const Curve* curve = curve_of(type)) {
    const auto der = x509::signature_of(data, *key_, curve->digest());
    const auto* at = octets(der);
    const CPtr<ECDSA_SIG, ECDSA_SIG_free> pair(
        d2i_ECDSA_SIG(nullptr, &at, static_cast<long>(der.size())));
    ensure(pair != nullptr, "OpenSSL reads its own signature");
    return strings({type, strings({mpint(*ECDSA_SIG_get0_r(pair.get())),
                                   mpint(*ECDSA_SIG_get0_s(pair.get()))})});
  }
  if (digest == RsaDigest::sha256)
    return strings({"rsa-sha2-256", x509::signature_of(data, *key_, EVP_sha256())});
  return strings({"rsa-sha2-512", x509::signature_of(data, *key_, EVP_sha512())});
}

Secret Private::to_text() const {
  ensure(type_of(public_key_) == ed25519_type, "only a host key is written out");
  const auto pair =
      octets_at(*key_, OSSL_PKEY_PARAM_PRIV_KEY) + octets_at(*key_, OSSL_PKEY_PARAM_PUB_KEY);
  std::string fields = std::string(8, '\0') + public_key_ + strings({pair, ""});
  for (char padding = 1; fields.size() % 8 != 0; ++padding) fields += padding;
  std::string bytes = std::string(openssh_magic) + strings({"none", "none", ""});
  append_number(1, 4, bytes);
  auto text = armored(openssh_label, bytes + strings({public_key_, fields}));
  return Secret::take(text);
}

}  // namespace postern::ssh_key

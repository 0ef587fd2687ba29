#include "sandbox-glue/secrets/private_key.hpp"

#include <array>

#include <openssl/bn.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <openssl/x509.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/encoding.hpp"
#include "sandbox-glue/secrets/placeholder.hpp"

namespace postern::view {
namespace {

using BigNumber = CPtr<BIGNUM, BN_free>;
using AnyKey = CPtr<EVP_PKEY, EVP_PKEY_free>;
using KeyParameters = CPtr<OSSL_PARAM_BLD, OSSL_PARAM_BLD_free>;

const unsigned char* as_octets(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

BigNumber keyed_number(const Secret& key, std::string_view name, int bytes) {
  const auto drawn = keyed_bytes(key, "private key", name, static_cast<std::size_t>(bytes));
  return BigNumber(BN_bin2bn(as_octets(drawn), bytes, nullptr));
}

AnyKey key_from(const char* type, const KeyParameters& builder) {
  const CPtr<OSSL_PARAM, OSSL_PARAM_free> parameters(OSSL_PARAM_BLD_to_param(builder.get()));
  const CPtr<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(
      EVP_PKEY_CTX_new_from_name(nullptr, type, nullptr));
  EVP_PKEY* made = nullptr;
  if (context && EVP_PKEY_fromdata_init(context.get()) == 1) {
    EVP_PKEY_fromdata(context.get(), &made, EVP_PKEY_KEYPAIR, parameters.get());
  }
  return AnyKey(made);
}

// OpenSSL's own generator can't be seeded.
AnyKey keyed_rsa_key(const Secret& key) {
  constexpr int prime_bytes = 128;
  constexpr BN_ULONG exponent = 65537;
  const CPtr<BN_CTX, BN_CTX_free> context(BN_CTX_new());
  const auto prime = [&](std::string_view name) {
    BigNumber number = keyed_number(key, name, prime_bytes);
    for (const int bit : {0, 8 * prime_bytes - 2, 8 * prime_bytes - 1})
      BN_set_bit(number.get(), bit);
    while (BN_mod_word(number.get(), exponent) == 1 ||
           BN_check_prime(number.get(), context.get(), nullptr) == 0) {
      BN_add_word(number.get(), 2);
    }
    return number;
  };
  const auto fresh = [] { return BigNumber(BN_new()); };
  const BigNumber p = prime("p"), q = prime("q"), n = fresh(), e = fresh(), d = fresh();
  const BigNumber dp = fresh(), dq = fresh(), inverse = fresh(), totient = fresh();
  BN_set_word(e.get(), exponent);
  BN_mul(n.get(), p.get(), q.get(), context.get());
  BN_sub(dp.get(), p.get(), BN_value_one());
  BN_sub(dq.get(), q.get(), BN_value_one());
  BN_mul(totient.get(), dp.get(), dq.get(), context.get());
  BN_mod_inverse(d.get(), e.get(), totient.get(), context.get());
  for (const auto* part : {&dp, &dq}) {
    const BigNumber modulus(BN_dup(part->get()));
    BN_nnmod(part->get(), d.get(), modulus.get(), context.get());
  }
  BN_mod_inverse(inverse.get(), q.get(), p.get(), context.get());
  const KeyParameters builder(OSSL_PARAM_BLD_new());
  for (const auto& [name, number] :
       {std::pair<const char*, BIGNUM*>(OSSL_PKEY_PARAM_RSA_N, n.get()),
        {OSSL_PKEY_PARAM_RSA_E, e.get()},
        {OSSL_PKEY_PARAM_RSA_D, d.get()},
        {OSSL_PKEY_PARAM_RSA_FACTOR1, p.get()},
        {OSSL_PKEY_PARAM_RSA_FACTOR2, q.get()},
        {OSSL_PKEY_PARAM_RSA_EXPONENT1, dp.get()},
        {OSSL_PKEY_PARAM_RSA_EXPONENT2, dq.get()},
        {OSSL_PKEY_PARAM_RSA_COEFFICIENT1, inverse.get()}}) {
    OSSL_PARAM_BLD_push_BN(builder.get(), name, number);
  }
  return key_from("RSA", builder);
}

AnyKey keyed_ec_key(const Secret& key, const char* curve) {
  const CPtr<EC_GROUP, EC_GROUP_free> group(EC_GROUP_new_by_curve_name(OBJ_sn2nid(curve)));
  if (!group) return nullptr;
  const BigNumber scalar = keyed_number(key, curve, (EC_GROUP_order_bits(group.get()) - 1) / 8);
  const CPtr<EC_POINT, EC_POINT_free> point(EC_POINT_new(group.get()));
  EC_POINT_mul(group.get(), point.get(), scalar.get(), nullptr, nullptr, nullptr);
  std::array<unsigned char, 256> octets{};
  const auto size = EC_POINT_point2oct(group.get(), point.get(), POINT_CONVERSION_UNCOMPRESSED,
                                       octets.data(), octets.size(), nullptr);
  const KeyParameters builder(OSSL_PARAM_BLD_new());
  OSSL_PARAM_BLD_push_utf8_string(builder.get(), OSSL_PKEY_PARAM_GROUP_NAME, curve, 0);
  OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_PRIV_KEY, scalar.get());
  OSSL_PARAM_BLD_push_octet_string(builder.get(), OSSL_PKEY_PARAM_PUB_KEY, octets.data(), size);
  return key_from("EC", builder);
}

AnyKey keyed_key_like(const Secret& key, const EVP_PKEY* real) {
  const int type = EVP_PKEY_get_base_id(real);
  if (type == EVP_PKEY_RSA) {
    // The search for primes is the only part that takes time.
    thread_local std::pair<Secret, AnyKey> last;
    if (!last.second || !last.first.equals(key.reveal())) last = {key, keyed_rsa_key(key)};
    return AnyKey(last.second ? EVP_PKEY_dup(last.second.get()) : nullptr);
  }
  std::array<char, 64> curve{};
  if (type == EVP_PKEY_EC &&
      EVP_PKEY_get_group_name(real, curve.data(), curve.size(), nullptr) == 1) {
    return keyed_ec_key(key, curve.data());
  }
  std::size_t size = 0;
  if (EVP_PKEY_get_raw_private_key(real, nullptr, &size) != 1) return nullptr;
  const auto raw = keyed_bytes(key, "private key", "raw", size);
  return AnyKey(EVP_PKEY_new_raw_private_key(type, nullptr, as_octets(raw), size));
}

std::optional<std::string> der_in_base64(const EVP_PKEY* key, bool as_pkcs8) {
  unsigned char* der = nullptr;
  const CPtr<PKCS8_PRIV_KEY_INFO, PKCS8_PRIV_KEY_INFO_free> info(EVP_PKEY2PKCS8(key));
  const int size = as_pkcs8 ? i2d_PKCS8_PRIV_KEY_INFO(info.get(), &der) : i2d_PrivateKey(key, &der);
  if (size <= 0) return std::nullopt;
  auto text = to_base64({reinterpret_cast<const char*>(der), static_cast<std::size_t>(size)});
  OPENSSL_free(der);
  return text;
}

// Reads from after the BEGIN line to the next dashes.
void read_pem_body(std::string_view text, TextSpan within, PemBody& body) {
  // Headers such as `DEK-Info: …` end at their line's end.
  if (const auto colon = within.in(text).rfind(": "); colon != text.npos) {
    const auto end = within.in(text).find_first_of("\\\r\n", colon);
    within.begin += end == text.npos ? colon : end;
  }
  for (std::size_t at = within.begin; at < within.end; ++at) {
    const char c = text[at];
    if (c == '\\' && at + 1 < within.end && text[at + 1] != '/' && text[at + 1] != '\\') ++at;
    if (!is_alnum(c) && c != '+' && c != '/' && c != '=') continue;
    if (body.base64.empty()) {
      body.span = {at, at};
    } else if (const auto gap = text.substr(body.span.end, at - body.span.end);
               body.width == 0 && !gap.empty() && gap != "\\") {
      body.line_break = gap.substr(0, gap.size() - (c == '/' && gap.ends_with('\\') ? 1 : 0));
      body.width = body.base64.size();
    }
    body.base64 += c;
    body.span.end = at + 1;
  }
}

}  // namespace

std::string PemBody::wrapped(std::string_view other_base64) const {
  constexpr std::size_t longest_break = 64;
  if (width == 0 || line_break.size() > longest_break) return std::string(other_base64);
  std::string text;
  for (std::size_t at = 0; at < other_base64.size(); at += width) {
    text.append(at == 0 ? "" : line_break).append(other_base64.substr(at, width));
  }
  return text;
}

std::string_view PemBody::telling_line() const {
  constexpr std::size_t longest_curve_key = 330;  // these begin with their private part
  if (width == 0) return base64;
  const std::size_t line = base64.size() <= longest_curve_key && !label.starts_with("OPENSSH")
                               ? 0
                               : (base64.size() / width + 1) * 3 / 5;
  return std::string_view(base64).substr(line * width, width);
}

std::vector<PemBody> private_keys_in(std::string_view text) {
  constexpr std::string_view opening = "-----BEGIN ";
  constexpr std::string_view dashes = "-----";
  constexpr std::size_t shortest = 32;
  constexpr std::size_t most_valid_keys = 32;  // as each takes a millisecond or more
  std::vector<PemBody> bodies;
  for (auto at = text.find(opening); at != text.npos; at = text.find(opening, at + 1)) {
    const auto label_end = text.find(dashes, at + opening.size());
    if (label_end == text.npos) break;
    PemBody body{.label = std::string(TextSpan{at + opening.size(), label_end}.in(text))};
    if (!body.label.contains("PRIVATE KEY")) continue;
    const std::size_t begin = label_end + dashes.size();
    read_pem_body(text, {begin, std::min(text.find(dashes, begin), text.size())}, body);
    body.gets_valid_key = bodies.size() < most_valid_keys;
    if (body.base64.size() >= shortest) bodies.push_back(std::move(body));
  }
  return bodies;
}

std::optional<std::string> stand_in_key(const Secret& key, const PemBody& body) {
  auto der = body.gets_valid_key ? from_base64(body.base64) : std::nullopt;
  if (!der) return std::nullopt;
  const unsigned char* bytes = as_octets(*der);
  const AnyKey real(d2i_AutoPrivateKey(nullptr, &bytes, static_cast<long>(der->size())));
  wipe(*der);
  const AnyKey made = real ? keyed_key_like(key, real.get()) : nullptr;
  auto text = made ? der_in_base64(made.get(), body.label == "PRIVATE KEY") : std::nullopt;
  ERR_clear_error();
  return text;
}

}  // namespace postern::view

#include "proxy/wire/postgres/scram.hpp"

#include <stringprep.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include <openssl/core_names.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/ensure.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern::scram {
namespace {

constexpr std::size_t digest_bytes = 32;
constexpr std::string_view bound_header = "p=tls-server-end-point,,";

CPtr<EVP_MAC_CTX, EVP_MAC_CTX_free> keyed_mac(std::string_view key) {
  static const CPtr<EVP_MAC, EVP_MAC_free> algorithm(EVP_MAC_fetch(nullptr, "HMAC", nullptr));
  CPtr<EVP_MAC_CTX, EVP_MAC_CTX_free> mac(EVP_MAC_CTX_new(algorithm.get()));
  std::string digest = "SHA256";
  const std::array settings{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  // A null key would mean the one before.
  const auto* bytes = reinterpret_cast<const unsigned char*>(key.empty() ? "" : key.data());
  ensure(mac && EVP_MAC_init(mac.get(), bytes, key.size(), settings.data()) == 1,
         "OpenSSL has HMAC");
  return mac;
}

// Replaces the text with its HMAC.
void sign_in_place(EVP_MAC_CTX* mac, std::string& text) {
  const bool read =
      EVP_MAC_init(mac, nullptr, 0, nullptr) == 1 &&
      EVP_MAC_update(mac, reinterpret_cast<const unsigned char*>(text.data()), text.size()) == 1;
  text.resize(digest_bytes);
  ensure(read && EVP_MAC_final(mac, reinterpret_cast<unsigned char*>(text.data()), nullptr,
                               digest_bytes) == 1,
         "OpenSSL has HMAC");
}

std::string hmac(std::string_view key, std::string text) {
  sign_in_place(keyed_mac(key).get(), text);
  return text;
}

void mix_into(std::string& sum, std::string_view block) {
  for (std::size_t at = 0; at < digest_bytes; ++at)
    sum[at] = static_cast<char>(sum[at] ^ block[at]);
}

std::string client_proof(const Secret& salted, const std::string& transcript) {
  std::string key = hmac(salted.reveal(), "Client Key");
  mix_into(key, hmac(sha256(key), transcript));
  return key;
}

std::string server_signature(const Secret& salted, const std::string& transcript) {
  return "v=" + to_base64(hmac(hmac(salted.reveal(), "Server Key"), transcript));
}

// Removes `name=value,` from the text, and gives the value.
std::optional<std::string_view> take_attribute(std::string_view& text, char name) {
  const auto [attribute, rest] = split_once(text, ',');
  if (attribute.size() < 2 || attribute[0] != name || attribute[1] != '=') return std::nullopt;
  text = rest;
  return attribute.substr(2);
}

bool is_nonce(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace

Secret prepared(const Secret& password) {
  constexpr std::size_t longest_prepared = 1024;
  std::string_view rest = password.reveal();
  const auto is_ascii = [](unsigned char c) { return c < 0x80; };
  if (rest.size() > longest_prepared || rest.contains('\0') ||
      std::ranges::all_of(rest, is_ascii)) {
    return password;
  }
  while (!rest.empty()) {
    if (!take_code_point(rest)) return password;
  }
  std::string text(password.reveal());
  char* out = nullptr;
  const int status = stringprep_profile(text.c_str(), &out, "SASLprep", STRINGPREP_NO_UNASSIGNED);
  wipe(text);
  if (status != STRINGPREP_OK) return password;
  const Secret result{std::string_view(out)};
  OPENSSL_cleanse(out, std::strlen(out));
  std::free(out);  // NOLINT(cppcoreguidelines-no-malloc): libidn's
  return result.empty() ? password : result;
}

Derivation::Derivation(const Secret& password, const Salting& salting)
    : mac_(keyed_mac(prepared(password).reveal())),
      block_(salting.salt + std::string("\0\0\0\1", 4)),
      sum_(digest_bytes, '\0'),
      left_(salting.iterations) {}

std::optional<Secret> Derivation::advance(std::uint32_t iterations) {
  for (; left_ > 0 && iterations > 0; --left_, --iterations) {
    sign_in_place(mac_.get(), block_);
    mix_into(sum_, block_);
  }
  if (left_ > 0) return std::nullopt;
  return Secret::take(sum_);
}

// With `y`, a server that does bind can tell that its offer was removed on the way.
Client::Client(std::string nonce, std::string_view binding, bool server_binds)
    : nonce_(std::move(nonce)),
      header_(binding.empty() ? "n,,"
              : server_binds  ? bound_header
                              : "y,,"),
      binding_(server_binds ? binding : ""),
      transcript_("n=,r=" + nonce_) {}

std::string_view Client::mechanism() const {
  return binding_.empty() ? plain_mechanism : bound_mechanism;
}

Result<Salting> Client::read_challenge(std::string_view challenge) {
  auto rest = challenge;
  const auto nonce = take_attribute(rest, 'r').value_or("");
  auto salt = from_base64(take_attribute(rest, 's').value_or(""));
  const auto iterations = parse_integer<std::uint64_t>(take_attribute(rest, 'i').value_or(""));
  if (!is_nonce(nonce) || !nonce.starts_with(nonce_) || nonce == nonce_ || !salt || salt->empty() ||
      !iterations || *iterations == 0) {
    return fail("its SCRAM challenge is malformed");
  }
  if (*iterations > limits::scram_iterations) {
    return fail("it asks for more than {} iterations of SCRAM", limits::scram_iterations);
  }
  nonce_ = nonce;
  transcript_.append(",").append(challenge);
  return Salting{std::move(*salt), static_cast<std::uint32_t>(*iterations)};
}

std::string Client::prove(const Secret& salted) {
  const auto unproved = fmt::format("c={},r={}", to_base64(header_ + binding_), nonce_);
  transcript_.append(",").append(unproved);
  signature_ = server_signature(salted, transcript_);
  return unproved + ",p=" + to_base64(client_proof(salted, transcript_));
}

bool Client::accepts(std::string_view last) const {
  return !signature_.empty() && Secret(signature_).equals(split_once(last, ',').first);
}

std::string Server::mechanisms() const {
  std::string list;
  if (!binding_.empty()) list.append(bound_mechanism).append(1, '\0');
  return list.append(plain_mechanism).append(2, '\0');
}

Result<std::string> Server::challenge(std::string_view mechanism, std::string_view first) {
  const bool binds = mechanism == bound_mechanism && !binding_.empty();
  const auto header = first.substr(0, binds ? bound_header.size() : 3);
  const auto bare = first.substr(header.size());
  auto rest = bare;
  const bool has_user = take_attribute(rest, 'n').has_value();
  const auto nonce = take_attribute(rest, 'r').value_or("");
  const bool fits = binds ? header == bound_header
                          : mechanism == plain_mechanism && (header == "n,," || header == "y,,");
  if (!fits || !has_user || !is_nonce(nonce)) return fail("its first SCRAM message is malformed");

  auto challenge =
      fmt::format("r={}{},s={},i={}", nonce, nonce_, to_base64(salting_.salt), salting_.iterations);
  unproved_ = fmt::format("c={},r={}{}", to_base64(std::string(header) + (binds ? binding_ : "")),
                          nonce, nonce_);
  transcript_ = fmt::format("{},{},{}", bare, challenge, unproved_);
  return challenge;
}

Result<> Server::read_proof(std::string_view last) {
  if (!last.starts_with(unproved_ + ",p=")) {
    return fail("its SCRAM proof is for another exchange or another TLS connection");
  }
  proof_ = from_base64(last.substr(unproved_.size() + 3)).value_or("");
  return {};
}

std::optional<std::string> Server::accept(const Secret& salted) const {
  if (!Secret(client_proof(salted, transcript_)).equals(proof_)) return std::nullopt;
  return server_signature(salted, transcript_);
}

}  // namespace postern::scram

#include "sandbox-glue/secrets/placeholder.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>
#include <openssl/hmac.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/ensure.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/secrets/known_keys.hpp"

namespace postern::view {
namespace {

struct Alphabet {
  std::string_view letters;
  std::size_t tag_length;  // for 32 bits
};

// The narrowest first.
constexpr std::array alphabets{
    Alphabet{"0123456789", 10},
    Alphabet{"0123456789abcdef", 8},
    Alphabet{"0123456789ABCDEF", 8},
    Alphabet{"abcdefghijklmnopqrstuvwxyz234567", 7},
    Alphabet{"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 7},
    Alphabet{"0123456789abcdefghijklmnopqrstuvwxyz", 7},
    Alphabet{"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", 7},
    Alphabet{"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", 6},
    Alphabet{"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", 6}};

// In a shorter value, where its separators stand would give too much of it away.
constexpr std::size_t shortest_with_separators = 32;

const Alphabet& alphabet_of(std::string_view text) {
  for (const Alphabet& alphabet : alphabets) {
    const auto fits = [&alphabet](char c) { return !is_alnum(c) || alphabet.letters.contains(c); };
    if (std::ranges::all_of(text, fits)) return alphabet;
  }
  return alphabets.back();
}

std::string keyed_letters(const Secret& key, std::string_view purpose, std::string_view input,
                          const Alphabet& alphabet, std::size_t count) {
  std::string text = keyed_bytes(key, purpose, input, count);
  for (char& c : text)
    c = alphabet.letters[static_cast<unsigned char>(c) % alphabet.letters.size()];
  return text;
}

// Base64's padding, and the character before it, whose spare bits strict readers want to be zero.
std::size_t padded_end_length(std::string_view value) {
  constexpr std::size_t shortest_padded = 16;
  if (value.size() < shortest_padded || !value.ends_with('=')) return 0;
  return value.ends_with("==") ? 3 : 2;
}

std::size_t kept_start_length(std::string_view value) {
  const bool is_jwt = value.starts_with("eyJ") && std::ranges::count(value, '.') == 2 &&
                      is_alnum_or("-_.", value) && !value.ends_with('.');
  return is_jwt ? value.rfind('.') + 1 : known_prefix_of(value).length;
}

}  // namespace

std::string keyed_bytes(const Secret& key, std::string_view purpose, std::string_view input,
                        std::size_t count) {
  std::string message = fmt::format("{}:{}", purpose, input);
  std::string seed(32, '\0');
  ensure(HMAC(EVP_sha256(), key.reveal().data(), static_cast<int>(key.reveal().size()),
              reinterpret_cast<const unsigned char*>(message.data()), message.size(),
              reinterpret_cast<unsigned char*>(seed.data()), nullptr) != nullptr,
         "OpenSSL has HMAC");
  wipe(message);
  std::string bytes;
  while (bytes.size() < count) bytes += sha256(seed + std::to_string(bytes.size()));
  bytes.resize(count);
  return bytes;
}

std::string placeholder_for(const Secret& key, std::string_view value) {
  const std::size_t start = kept_start_length(value);
  const std::size_t end = std::min(padded_end_length(value), value.size() - start);
  const auto middle = value.substr(start, value.size() - start - end);
  const Alphabet& alphabet = alphabet_of(middle);
  const std::size_t length = std::max(middle.size(), 2 * alphabet.tag_length) - alphabet.tag_length;
  std::string text = keyed_letters(key, "value", value, alphabet, length);
  if (middle.size() >= shortest_with_separators) {
    for (std::size_t at = 1; at < length; ++at) {
      // Never two in a row, so that enough is left to tell values apart.
      if (std::string_view("-_.:").contains(middle[at]) && is_alnum(text[at - 1])) {
        text[at] = middle[at];
      }
    }
  }
  text.insert(0, value.substr(0, start));
  text += keyed_letters(key, "tag", text, alphabet, alphabet.tag_length);
  return text.append(std::string_view("A==").substr(0, end > 1 ? end : 0));
}

bool is_placeholder(const Secret& key, std::string_view value) {
  if (value.ends_with("A=") || value.ends_with("A==")) value = value.substr(0, value.rfind('A'));
  return std::ranges::any_of(alphabets, [&](const Alphabet& alphabet) {
    if (value.size() < 2 * alphabet.tag_length) return false;
    const auto head = value.substr(0, value.size() - alphabet.tag_length);
    const auto tag = value.substr(head.size());
    return tag.find_first_not_of(alphabet.letters) == tag.npos &&
           tag == keyed_letters(key, "tag", head, alphabet, tag.size());
  });
}

}  // namespace postern::view

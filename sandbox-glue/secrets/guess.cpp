#include "sandbox-glue/secrets/guess.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/secrets/known_keys.hpp"

namespace postern::view {
namespace {

using WordList = std::initializer_list<std::string_view>;

bool is_capital(char c) {
  return c >= 'A' && c <= 'Z';
}

// In lower case. A word ends at punctuation, between a letter and a digit, and in `camelCase`.
std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  char last = ' ';
  for (const char c : text) {
    if (is_alnum(c)) {
      if (!is_alnum(last) || is_digit(c) != is_digit(last) ||
          (is_capital(c) && !is_capital(last))) {
        words.emplace_back();
      }
      words.back() += to_lower(c);
    }
    last = c;
  }
  return words;
}

bool is_one_of(std::string_view word, WordList list) {
  return is_among(list, word);
}

bool names_secret(std::string_view word) {
  const WordList ends{"secret", "token", "password", "passwd", "passphrase", "apikey"};
  return is_one_of(word, {"pass", "pwd", "pw"}) ||
         std::ranges::any_of(ends, [word](std::string_view end) { return word.ends_with(end); });
}

bool hints_at_secret(std::string_view word) {
  return names_secret(word) ||
         is_one_of(word, {"key", "keys", "secrets", "tokens", "auth", "authorization", "credential",
                          "credentials", "salt", "pepper", "pat", "jwt", "bearer", "cookie", "sig",
                          "access", "refresh"});
}

bool is_reference(std::string_view value) {
  return value.contains("${") || value.contains("$(") || value.starts_with("{{") ||
         (value.starts_with('$') && is_alnum_or("_", value.substr(1)) && to_upper(value) == value);
}

bool is_path(std::string_view value) {
  return value.starts_with("./") || value.starts_with("../") || value.starts_with("~/") ||
         value.starts_with("$HOME/") || value.starts_with("$PWD/") ||
         (value.starts_with('/') && (value.contains('.') || to_lower(value) == value));
}

bool is_filler(std::string_view value) {
  const auto words = words_of(value.substr(known_prefix_of(value).length));
  const auto is_mark = [](std::string_view word) {
    return word.find_first_not_of('x') == word.npos
               ? word.size() > 2
               : is_one_of(word, {"your", "here", "changeme", "change", "replace", "example",
                                  "dummy", "placeholder", "todo", "fake", "insert", "redacted"});
  };
  const auto is_common = [&is_mark](std::string_view word) {
    return is_mark(word) || hints_at_secret(word) ||
           std::string_view("1234567890").starts_with(word) ||
           word.find_first_not_of('0') == word.npos ||
           is_one_of(word, {"my",    "api",  "test",  "dev",  "development", "local", "postgres",
                            "mysql", "root", "admin", "user", "guest",       "true",  "false",
                            "yes",   "no",   "on",    "off",  "null",        "none",  "undefined",
                            "super", "x",    "oauth", "basic"});
  };
  const auto is_spelled = [&](std::string_view word) {
    return is_common(word) || (!is_digit(word.front()) && word.size() > 1);
  };
  return std::ranges::all_of(words, is_common) ||
         (std::ranges::any_of(words, is_mark) && std::ranges::all_of(words, is_spelled) &&
          !looks_random(value));
}

}  // namespace

bool is_public_name(std::string_view name) {
  return to_upper(name).ends_with("SITE_KEY") ||
         std::ranges::any_of(words_of(name), [](std::string_view word) {
           return is_one_of(word, {"public", "publishable", "anon"});
         });
}

bool is_secret_by_name(std::string_view name, std::string_view value) {
  const auto words = words_of(name);
  if (words.empty()) return false;
  const std::string_view last = words.back();
  const std::string_view before = words.size() > 1 ? words[words.size() - 2] : std::string_view();
  if (names_secret(last) && last != "token") return true;
  if (is_public_name(name)) return false;
  if (last == "token" || to_upper(name).ends_with("ACCESS_KEY_ID")) return true;
  if (last == "key" && is_one_of(before, {"api", "secret", "private", "access", "signing",
                                          "encryption", "master", "license"})) {
    return true;
  }
  if (is_one_of(last, {"id", "uuid", "url", "uri", "path", "file", "dir", "name", "arn", "host",
                       "domain", "endpoint", "issuer", "audience", "user", "username"})) {
    return false;
  }
  return std::ranges::any_of(words, hints_at_secret) &&
         (looks_random(value) || (is_among(words, "password") && is_digit(last.front())));
}

bool is_harmless_value(std::string_view value) {
  return is_reference(value) || is_path(value) || mentions_placeholder(value) ||
         (value.starts_with('<') && value.ends_with('>')) ||
         (value.starts_with('[') && value.ends_with(']') && !looks_random(value)) ||
         (is_filler(value) &&
          std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; }));
}

bool looks_random(std::string_view value) {
  constexpr std::size_t shortest = 16;
  constexpr std::size_t longest_word = 20;
  constexpr std::size_t fewest_changes = 4;
  if (value.size() < shortest) return false;
  // Words joined by punctuation change between letters, digits and capitals less often.
  std::size_t changes = 0;
  std::size_t run = 0;
  char last = ' ';
  for (const char c : value) {
    run = is_alnum(c) ? run + 1 : 0;
    if (run > 1 && (is_digit(c) != is_digit(last) || (is_capital(c) && !is_capital(last))))
      ++changes;
    if (changes >= fewest_changes) return true;
    if (run > longest_word && value.find_first_not_of(c, value.size() - shortest) != value.npos) {
      return true;
    }
    last = c;
  }
  return false;
}

bool is_loopback_host(std::string_view authority) {
  const auto host = to_lower(split_once(authority, ':').first);
  return host == "localhost" || host.ends_with(".localhost") || host == "0.0.0.0" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == host.npos) ||
         authority == "::1" || authority.starts_with("[::1]");
}

bool holds_credential(std::string_view settings) {
  constexpr std::array words{"_auth", "token", "password", "secret", "api_key", "extraheader"};
  constexpr std::size_t shortest_token = 20;
  return std::ranges::any_of(split(settings, '\n'), [&](std::string_view raw) {
    const auto line = to_lower(trim(raw));
    const auto separator = line.find(line.contains('=') ? '=' : ':');
    if (separator == line.npos || line.contains("${")) return false;
    for (auto start = line.find("://"); start != line.npos; start = line.find("://", start + 1)) {
      const auto login = Url::split(std::string_view(line).substr(start + 3), "/ \t").login;
      if (login && (login->contains(':') || login->size() >= shortest_token)) return true;
    }
    return !line.starts_with('#') && !line.starts_with(';') &&
           std::ranges::any_of(words,
                               [&](const char* word) { return line.find(word) < separator; });
  });
}

}  // namespace postern::view

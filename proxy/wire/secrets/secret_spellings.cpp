#include "proxy/wire/secrets/secret_spellings.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// Less base64 than this would turn up in any text.
constexpr std::size_t shortest_base64 = 4;

constexpr std::string_view upper_digits = "0123456789ABCDEF";
constexpr std::string_view lower_digits = "0123456789abcdef";

struct PercentStyle {
  std::string_view spared;
  bool plus_for_space = false;
  bool spares_alphanumerics = true;
};

constexpr std::array percent_styles{
    PercentStyle{"-._~"},            // RFC 3986
    PercentStyle{"-._~", true},      // forms in Python and Go
    PercentStyle{"-._~/"},           // Python's quote
    PercentStyle{"-._~!*'()"},       // encodeURIComponent
    PercentStyle{"-._*", true},      // forms in browsers and Java
    PercentStyle{"-._", true},       // PHP's urlencode
    PercentStyle{"-._~$&+=:@"},      // a path segment in Go
    PercentStyle{"", false, false},  // everything
};

struct JsonStyle {
  std::string_view after_backslash;
  std::string_view as_code;  // written `\u00XX`
  bool ascii_only = false;
};

constexpr std::array json_styles{
    JsonStyle{R"("\)", ""},               // JavaScript
    JsonStyle{R"("\)", "", true},         // Python
    JsonStyle{R"("\/)", "", true},        // PHP
    JsonStyle{R"("\)", "<>&"},            // Go
    JsonStyle{R"("\)", "<>&='"},          // Gson
    JsonStyle{R"(\)", "<>&'+`\"", true},  // .NET
};

void append_hex(std::string& text, char32_t number, unsigned width, std::string_view digits) {
  while (width-- > 0) text += digits[(number >> (4 * width)) & 15U];
}

// Room for the longest escape of every byte, so that growing leaves no copy behind.
std::string room_to_escape(std::string_view plain) {
  std::string text;
  text.reserve(plain.size() * std::string_view("\\u0000").size());
  return text;
}

Secret percent_escaped(std::string_view plain, const PercentStyle& style, std::string_view digits) {
  std::string text = room_to_escape(plain);
  for (const char c : plain) {
    if (is_alnum(c) ? style.spares_alphanumerics : style.spared.contains(c)) {
      text += c;
    } else if (c == ' ' && style.plus_for_space) {
      text += '+';
    } else {
      append_hex(text += '%', static_cast<unsigned char>(c), 2, digits);
    }
  }
  return Secret::take(text);
}

void append_json_code(std::string& text, char32_t code, std::string_view digits) {
  constexpr char32_t beyond_16_bits = 0x10000;
  if (code >= beyond_16_bits) {
    append_hex(text += "\\u", 0xd800 + ((code - beyond_16_bits) >> 10U), 4, digits);
    code = 0xdc00 + (code & 0x3ffU);
  }
  append_hex(text += "\\u", code, 4, digits);
}

Secret json_escaped(std::string_view plain, const JsonStyle& style, std::string_view digits) {
  std::string text = room_to_escape(plain);
  while (!plain.empty()) {
    const char c = plain.front();
    const bool is_ascii = static_cast<unsigned char>(c) < 0x80;
    const bool as_code = is_ascii ? style.as_code.contains(c) : style.ascii_only;
    if (const auto code = as_code ? take_code_point(plain) : std::nullopt) {
      append_json_code(text, *code, digits);
      continue;
    }
    if (style.after_backslash.contains(c)) text += '\\';
    text += c;
    plain.remove_prefix(1);
  }
  return Secret::take(text);
}

// The base64 characters that the secret alone decides, when `lead` other bytes begin its group.
Secret base64_core(std::string_view plain, std::size_t lead,
                   std::string (*encode)(std::string_view)) {
  std::string shifted(lead + plain.size(), '\0');
  std::ranges::copy(plain, shifted.data() + lead);
  std::string text = encode(shifted);
  const std::size_t first = (8 * lead + 5) / 6;
  const std::size_t end = 8 * shifted.size() / 6;
  Secret core(std::string_view(text).substr(first, end - first));
  wipe(shifted);
  wipe(text);
  return core;
}

void add_distinct(std::vector<Secret>& list, Secret item) {
  const auto same = [&item](const Secret& other) { return other.reveal() == item.reveal(); };
  if (std::ranges::none_of(list, same)) list.push_back(std::move(item));
}

std::vector<Secret> unescaped_forms(std::span<const Secret> secrets) {
  std::vector<Secret> forms;
  for (const Secret& secret : secrets) {
    if (secret.empty()) continue;
    add_distinct(forms, secret);
    for (const auto encode : {to_base64, to_base64url}) {
      for (std::size_t lead = 0; lead < 3; ++lead) {
        Secret core = base64_core(secret.reveal(), lead, encode);
        if (core.reveal().size() >= shortest_base64) add_distinct(forms, std::move(core));
      }
    }
  }
  return forms;
}

}  // namespace

std::vector<Secret> spellings_of(std::span<const Secret> secrets) {
  std::vector<Secret> spellings;
  for (const Secret& form : unescaped_forms(secrets)) {
    add_distinct(spellings, form);
    for (const auto digits : {upper_digits, lower_digits}) {
      for (const auto& style : percent_styles) {
        add_distinct(spellings, percent_escaped(form.reveal(), style, digits));
      }
      for (const auto& style : json_styles) {
        add_distinct(spellings, json_escaped(form.reveal(), style, digits));
      }
    }
  }
  return spellings;
}

std::vector<Secret> watched_spellings_of(const Secret& secret) {
  const std::span one(&secret, 1);
  auto spellings = spellings_of(one);
  for (const Secret& form : unescaped_forms(one)) {
    std::string lowered = to_lower(form.reveal());
    add_distinct(spellings, Secret::take(lowered));
  }
  return spellings;
}

}  // namespace postern

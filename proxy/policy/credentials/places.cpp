#include "proxy/policy/credentials/places.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

using Visitor = std::function<bool(const Place&)>;

// docs/reference/credentials.md lists the same names.
constexpr std::string_view names_anywhere[] = {
    "authorization",
    "x-authorization",
    "api-key",
    "x-api-key",
    "api-token",
    "x-api-token",
    "access-token",
    "x-access-token",
    "auth-token",
    "x-auth-token",
    "x-auth-key",
    "private-token",
    "job-token",
    "deploy-token",
    "oauth-token",
    "token",
    "x-goog-api-key",
    "x-amz-security-token",
    "x-vault-token",
    "x-jfrog-art-api",
    "x-nuget-apikey",
    "dd-api-key",
    "ocp-apim-subscription-key",
};
constexpr std::string_view cookie_names[] = {
    "auth", "jwt", "session", "session-id", "session-key", "session-token", "user-session",
};
constexpr std::string_view query_names[] = {
    "key",
    "auth",
    "password",
    "client-secret",
    "subscription-key",
    "sig",
    "x-amz-credential",
    "x-goog-credential",
    "awsaccesskeyid",
    "googleaccessid",
};

// Keys are seldom shorter than this, and schemes and user names seldom as long.
constexpr std::size_t shortest_key = 20;
constexpr std::size_t longest_user_name = 39;
constexpr std::size_t longest_filler = 8;

bool visit_pair(Place place, std::string_view pair, const Visitor& visit) {
  const auto [name, value] = split_once(pair, '=');
  const std::string decoded = form_decode(trim(name));
  place.name = decoded;
  place.value = value;
  return visit(place);
}

bool visit_pairs(const Place& place, std::string_view text, const Visitor& visit) {
  return std::ranges::all_of(split(text, ';'),
                             [&](std::string_view pair) { return visit_pair(place, pair, visit); });
}

bool is_word(std::string_view text) {
  return text.size() < shortest_key && is_alnum_or("-_", text);
}

bool is_bare_scheme(std::string_view text) {
  return equals_ignoring_case(text, "bearer") || equals_ignoring_case(text, "basic") ||
         equals_ignoring_case(text, "token");
}

// Some origins read the key from Basic's user and ignore the password, and some do the opposite.
bool is_user_name(std::string_view text) {
  const auto in_name = [](char c) { return (c >= 'a' && c <= 'z') || c == '-' || c == '.'; };
  return text.size() < shortest_key || text.contains('@') ||
         (text.size() <= longest_user_name && std::ranges::all_of(text, in_name));
}

bool is_filler_password(std::string_view text) {
  return text.size() <= longest_filler || text == "x-oauth-basic" || text == "api_token";
}

std::string_view without_quotes(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

std::string Place::decoded_value() const {
  return kind == PlaceKind::query ? form_decode(value) : std::string(value);
}

void for_each_place(const RequestHead& request, const Visitor& visit) {
  std::size_t index = 0;
  for (const Field& field : request.fields) {
    const bool go_on = equals_ignoring_case(field.name, "Cookie")
                           ? visit_pairs({PlaceKind::cookie, index}, field.value, visit)
                           : visit({PlaceKind::header, index, false, field.name, field.value});
    if (!go_on) return;
    ++index;
  }
  for (auto rest = request.query(); !rest.empty();) {
    const auto [pair, after] = split_once(rest, '&');
    if (!visit_pair({PlaceKind::query, index}, pair, visit)) return;
    if (pair.contains(';') && !visit_pairs({PlaceKind::query, index, true}, pair, visit)) return;
    rest = after;
  }
}

bool could_mean(std::string_view name, std::string_view known) {
  const auto skip_punctuation = [](std::string_view& text) {
    while (!text.empty() && !is_alnum(text.front())) text.remove_prefix(1);
  };
  if (name.starts_with("__") && !known.starts_with("__")) {
    const auto [prefix, rest] = split_once(name, '-');
    if (equals_ignoring_case(prefix, "__Host") || equals_ignoring_case(prefix, "__Secure")) {
      name = rest;
    }
  }
  for (skip_punctuation(known); !known.empty(); skip_punctuation(known)) {
    skip_punctuation(name);
    if (name.empty() || to_lower(name.front()) != to_lower(known.front())) return false;
    name.remove_prefix(1);
    known.remove_prefix(1);
  }
  return name.starts_with('[') || name.starts_with('\0') || std::ranges::none_of(name, is_alnum);
}

std::optional<std::string_view> known_credential_name(const Place& place) {
  std::span<const std::string_view> names_here;
  if (place.kind == PlaceKind::cookie) names_here = cookie_names;
  if (place.kind == PlaceKind::query) names_here = query_names;
  if (place.name.empty()) return std::nullopt;
  const char initial = to_lower(place.name.front());
  for (const auto names : {std::span<const std::string_view>(names_anywhere), names_here}) {
    for (const auto known : names) {
      if (is_alnum(initial) && initial != known.front()) continue;
      if (could_mean(place.name, known)) return known;
    }
  }
  return std::nullopt;
}

// Not `author` or `x-amz-meta-key`: a host stores those as data, which the sandbox could read back.
bool could_take_key(const Place& place) {
  constexpr std::array endings{"key", "token", "auth", "authorization", "secret", "password"};
  if (known_credential_name(place)) return true;
  const auto name = to_lower(place.name);
  return place.kind != PlaceKind::query && !name.contains("-meta-") &&
         std::ranges::any_of(endings, [&name](const char* word) { return name.ends_with(word); });
}

bool is_presigned(const RequestHead& request) {
  if (request.query().empty()) return false;
  std::vector<std::string> names;
  for (const auto pair : split(request.query(), '&')) {
    const auto [name, value] = split_once(pair, '=');
    if (!value.empty()) names.push_back(to_lower(form_decode(name)));
  }
  const auto has = [&names](std::string_view name) { return is_among(names, name); };
  return has("x-amz-signature") || has("x-goog-signature") || (has("sig") && has("sv")) ||
         (has("signature") &&
          (has("awsaccesskeyid") || has("googleaccessid") || has("key-pair-id")));
}

CredentialText::CredentialText(std::string value) : value_(std::move(value)) {
  const auto text = trim(value_);
  const auto scheme = text.substr(0, text.find_first_of(" \t"));
  if (scheme.size() == text.size() || !is_word(scheme)) return;
  const auto token = trim(text.substr(scheme.size()));
  token_offset_ = static_cast<std::size_t>(token.data() - value_.data());
  if (equals_ignoring_case(scheme, "basic")) basic_ = from_base64(token);
}

bool CredentialText::contains(std::string_view placeholder) const {
  return value_.contains(placeholder) || (basic_ && basic_->contains(placeholder));
}

bool CredentialText::holds_only(std::span<const std::string_view> placeholders) const {
  const auto is_placeholder = [placeholders](std::string_view text) {
    return is_among(placeholders, text);
  };
  const auto token = trim(std::string_view(value_).substr(token_offset_));
  if (token.empty() || (token_offset_ == 0 && is_bare_scheme(token))) return true;
  if (is_placeholder(without_quotes(token))) return true;
  if (basic_) {
    const auto [user, password] = split_once(*basic_, ':');
    if (is_placeholder(user)) return is_placeholder(password) || is_filler_password(password);
    return is_placeholder(password) ? is_user_name(user) : user.empty() && password.empty();
  }
  // As in `Token token="..."`.
  const auto [parameter, argument] = split_once(token, '=');
  return is_word(parameter) && is_placeholder(without_quotes(argument));
}

std::optional<std::string> CredentialText::replace(std::string_view placeholder,
                                                   std::string_view secret) const {
  if (value_.contains(placeholder)) {
    if (value_.contains('"') && secret.find_first_of("\"\\") != secret.npos) return std::nullopt;
    return replace_all(value_, placeholder, secret);
  }
  if (!basic_) return value_;
  const auto colon = basic_->find(':');
  if (colon != std::string::npos && basic_->find(placeholder) < colon && secret.contains(':')) {
    return std::nullopt;
  }
  std::string pair = replace_all(*basic_, placeholder, secret);
  std::string encoded = to_base64(pair);
  std::string replaced = value_.substr(0, token_offset_).append(encoded);
  wipe(pair);
  wipe(encoded);
  return replaced;
}

}  // namespace postern

#include "proxy/wire/secrets/sigv4.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>
#include <openssl/hmac.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/ensure.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern::sigv4 {
namespace {

constexpr std::string_view terminator = "aws4_request";
constexpr std::array<std::string_view, 9> never_signed{
    "authorization",     "connection", "content-length",  "expect",    "te",
    "transfer-encoding", "upgrade",    "x-amzn-trace-id", "user-agent"};

Secret hmac_sha256(const Secret& key, std::string_view text) {
  std::string digest(32, '\0');
  ensure(HMAC(EVP_sha256(), key.reveal().data(), static_cast<int>(key.reveal().size()),
              reinterpret_cast<const unsigned char*>(text.data()), text.size(),
              reinterpret_cast<unsigned char*>(digest.data()), nullptr) != nullptr,
         "OpenSSL has HMAC-SHA256");
  return Secret::take(digest);
}

std::string scope_of(const Intent& intent, WallTime time) {
  return fmt::format("{}/{}/{}/{}", time_stamp(time).substr(0, 8), intent.region, intent.service,
                     terminator);
}

std::string canonical_path(std::string_view path, PathRule rule) {
  std::vector<std::string> segments;
  for (const auto segment : split(path, '/')) {
    if (rule == PathRule::as_sent) {
      segments.push_back(percent_encode(percent_decode(segment)));
    } else if (segment == "..") {
      if (!segments.empty()) segments.pop_back();
    } else if (!segment.empty() && segment != ".") {
      segments.push_back(percent_encode(segment));
    }
  }
  if (rule == PathRule::as_sent) return join(segments, "/");
  return fmt::format("/{}{}", join(segments, "/"),
                     !segments.empty() && path.ends_with('/') ? "/" : "");
}

std::string canonical_query(std::string_view query) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto pair : split(query, '&')) {
    if (pair.empty()) continue;
    const auto [name, value] = split_once(pair, '=');
    pairs.emplace_back(percent_encode(form_decode(name)), percent_encode(form_decode(value)));
  }
  std::ranges::sort(pairs);
  std::string text;
  for (const auto& [name, value] : pairs) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  }
  return text;
}

std::string canonical_value(const Fields& fields, std::string_view name) {
  std::vector<std::string> values;
  for (const Field& field : fields) {
    if (!equals_ignoring_case(field.name, name)) continue;
    std::string& value = values.emplace_back();
    for (const char c : trim(field.value)) {
      const bool blank = c == ' ' || c == '\t';
      if (!blank || !value.ends_with(' ')) value += blank ? ' ' : c;
    }
  }
  return join(values, ",");
}

std::vector<std::string> names_to_sign(const Fields& fields, const Intent& intent) {
  const std::set<std::string_view> asked(intent.signed_names.begin(), intent.signed_names.end());
  std::set<std::string> names;
  for (const Field& field : fields) {
    auto name = to_lower(field.name);
    if (is_among(never_signed, name)) continue;
    if (name == "host" || name.starts_with("x-amz-") || asked.contains(name)) {
      names.insert(std::move(name));
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace

std::optional<Keys> Keys::parse(const Secret& joined) {
  const auto parts = split(joined.reveal(), ':');
  if (parts.size() < 2 || parts.size() > 3 || parts[0].empty() || parts[1].empty()) {
    return std::nullopt;
  }
  return Keys{Secret(parts[0]), Secret(parts[1]), parts.size() == 3 ? Secret(parts[2]) : Secret()};
}

Secret Keys::joined() const {
  std::string text;
  text.reserve(id.reveal().size() + secret.reveal().size() + session_token.reveal().size() + 2);
  text.append(id.reveal()).append(":").append(secret.reveal());
  if (!session_token.empty()) text.append(":").append(session_token.reveal());
  return Secret::take(text);
}

std::optional<Authorization> Authorization::parse(std::string_view value) {
  const auto space = value.find(' ');
  if (!value.starts_with("AWS4-") || space == value.npos) return std::nullopt;
  const auto parts = split(value.substr(space), ',');
  const auto parameter = [&parts](std::string_view start) {
    for (const auto part : parts) {
      if (trim(part).starts_with(start)) return trim(part).substr(start.size());
    }
    return std::string_view();
  };
  const auto credential = split(parameter("Credential="), '/');
  const auto names = parameter("SignedHeaders=");
  if (parts.size() != 3 || names.empty() || parameter("Signature=").empty() ||
      credential.size() < 4 || credential.size() > 5 || credential.back() != terminator) {
    return std::nullopt;
  }
  Authorization parsed{std::string(value.substr(0, space)), std::string(credential.front())};
  if (credential.size() == 5) parsed.intent.region = credential[2];
  parsed.intent.service = credential[credential.size() - 2];
  for (const auto name : split(names, ';')) parsed.intent.signed_names.push_back(to_lower(name));
  return parsed;
}

std::string canonical_request(const RequestHead& request,
                              const std::vector<std::string>& signed_names, PathRule rule,
                              std::string_view payload_hash) {
  std::string text =
      fmt::format("{}\n{}\n{}\n", request.method, canonical_path(request.path(), rule),
                  canonical_query(request.query()));
  for (const auto& name : signed_names) {
    text += fmt::format("{}:{}\n", name, canonical_value(request.fields, name));
  }
  return text + fmt::format("\n{}\n{}", join(signed_names, ";"), payload_hash);
}

std::string signature(std::string_view canonical, const Secret& secret, const Intent& intent,
                      WallTime time) {
  const auto scope = scope_of(intent, time);
  std::string seed = std::string("AWS4").append(secret.reveal());
  Secret key = Secret::take(seed);
  for (const auto part : split(scope, '/')) key = hmac_sha256(key, part);
  const auto text =
      fmt::format("{}\n{}\n{}\n{}", algorithm, time_stamp(time), scope, to_hex(sha256(canonical)));
  return to_hex(hmac_sha256(key, text).reveal());
}

void sign(RequestHead& request, const Keys& keys, const Intent& intent,
          std::string_view payload_hash, WallTime now) {
  Fields& fields = request.fields;
  if (!fields.find("Host")) fields.add("Host", request.authority);
  fields.set("X-Amz-Date", time_stamp(now));
  fields.erase("X-Amz-Security-Token");
  if (!keys.session_token.empty()) fields.add("X-Amz-Security-Token", keys.session_token.reveal());

  const auto names = names_to_sign(fields, intent);
  const bool is_s3 =
      intent.service == "s3" || intent.service == "s3express" || intent.service.starts_with("s3-");
  auto canonical = canonical_request(
      request, names, is_s3 ? PathRule::as_sent : PathRule::normalised, payload_hash);
  fields.set("Authorization",
             fmt::format("{} Credential={}/{}, SignedHeaders={}, Signature={}", algorithm,
                         keys.id.reveal(), scope_of(intent, now), join(names, ";"),
                         signature(canonical, keys.secret, intent, now)));
  wipe(canonical);
}

}  // namespace postern::sigv4

#include "proxy/wire/secrets/issuing_replies.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "proxy/core/json.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// The token specification's default, which clients also take for the least.
constexpr std::chrono::seconds registry_token_life{60};
constexpr std::chrono::seconds unstated_lfs_token_life{3600};

// Takes a token or a quoted string off the front.
std::optional<std::string> take_challenge_value(std::string_view& text) {
  std::string value;
  if (!text.starts_with('"')) {
    value = trim(text.substr(0, text.find(',')));
    text.remove_prefix(std::min(text.find(','), text.size()));
    return value;
  }
  for (std::size_t at = 1; at < text.size(); ++at) {
    if (text[at] == '"') {
      text.remove_prefix(at + 1);
      return value;
    }
    if (text[at] == '\\' && at + 1 < text.size()) ++at;
    value += text[at];
  }
  return std::nullopt;
}

std::optional<BearerChallenge> read_challenge_parameters(std::string_view rest) {
  std::map<std::string, std::string> parameters;
  while (!rest.empty()) {
    const auto [name, after] = split_once(rest, '=');
    // Another scheme begins.
    if (!is_alnum_or("_-", trim(name))) break;
    rest = trim(after);
    auto value = take_challenge_value(rest);
    rest = trim(rest);
    if (!value || (!rest.empty() && !rest.starts_with(',')) ||
        !parameters.emplace(to_lower(trim(name)), std::move(*value)).second) {
      return std::nullopt;
    }
    if (!rest.empty()) rest.remove_prefix(1);
  }
  auto realm = Link::parse(parameters["realm"]);
  if (!realm) return std::nullopt;
  return BearerChallenge{std::move(*realm), parameters["service"]};
}

// These say how to send an object, and clients act on some of them.
bool describes_transfer(std::string_view header) {
  constexpr auto beginnings = std::to_array<std::string_view>(
      {"content-", "accept", "x-amz-content-", "x-amz-checksum-", "x-amz-meta-", "x-goog-meta-"});
  constexpr auto names = std::to_array<std::string_view>(
      {"transfer-encoding", "host", "expect", "date", "cache-control", "user-agent", "x-amz-date",
       "x-amz-acl", "x-amz-storage-class", "x-ms-blob-type", "x-ms-date", "x-ms-version"});
  const auto name = to_lower(header);
  // A multipart upload lists its parts' URLs under their numbers.
  return is_among(names, name) || name == "chunk_size" || std::ranges::all_of(name, is_digit) ||
         std::ranges::any_of(beginnings, [&name](auto start) { return name.starts_with(start); });
}

std::unexpected<Refusal> unreadable_issue(std::string_view why) {
  return refuse(Reason::origin_failed, "the tokens in this reply can't be kept outside: {}", why);
}

// Go's clients match keys in any letter case, so this does too.
class TokenSwapper {
 public:
  TokenSwapper(WallTime now, const TokenSwap& swap) : now_(now), swap_(swap) {}

  Verdict<> in_registry_reply(json::object& reply) {
    const auto expires = std::max(expiry_in(reply, {}), now_ + registry_token_life);
    for (auto& member : reply) {
      const auto key = to_lower(member.key());
      Verdict<> swapped;
      if (key == "token" || key == "access_token") {
        swapped = in_value(member.value(), {.header = "Authorization", .expires = expires});
      } else if (key == "refresh_token") {
        swapped = in_value(member.value(), {.expires = WallTime::max()});
      }
      if (!swapped) return swapped;
    }
    return {};
  }

  Verdict<> in_action(json::object& action) {
    FoundToken found{.expires = expiry_in(action, unstated_lfs_token_life)};
    if (const auto* href = json_member_of(action, "href").if_string()) {
      found.href = Link::parse(href->subview());
    }
    for (auto& member : action) {
      if (!equals_ignoring_case(member.key(), "header") || member.value().is_null()) continue;
      if (!member.value().is_object()) return unreadable_issue("a `header` is no object");
      for (auto& header : member.value().get_object()) {
        if (describes_transfer(header.key())) continue;
        if (!sends_headers_ && !equals_ignoring_case(header.key(), "Authorization")) continue;
        found.header = header.key();
        if (auto swapped = in_value(header.value(), found); !swapped) return swapped;
      }
    }
    return {};
  }

  // At any depth, so that `_links` and the parts of a multipart upload are covered too.
  Verdict<> in_batch(json::value& root) {
    const auto* transfer = json_member(root, "transfer").if_string();
    sends_headers_ = transfer == nullptr || *transfer != "xet";
    std::vector<json::value*> unseen{&root};
    while (!unseen.empty()) {
      json::value& value = *unseen.back();
      unseen.pop_back();
      if (auto* object = value.if_object()) {
        if (auto swapped = in_action(*object); !swapped) return swapped;
        for (auto& member : *object) {
          if (!equals_ignoring_case(member.key(), "header")) unseen.push_back(&member.value());
        }
      } else if (auto* array = value.if_array()) {
        for (auto& item : *array) unseen.push_back(&item);
      }
    }
    return {};
  }

 private:
  static const json::value& json_member_of(const json::object& object, std::string_view name) {
    static const json::value nothing;
    for (const auto& member : object) {
      if (equals_ignoring_case(member.key(), name)) return member.value();
    }
    return nothing;
  }

  WallTime expiry_in(const json::object& object, std::chrono::seconds otherwise) const {
    const auto& life = json_member_of(object, "expires_in");
    std::optional<std::int64_t> seconds;
    if (life.is_string()) seconds = parse_integer<std::int64_t>(life.get_string().subview());
    if (const auto number = from_json<std::int64_t>(life)) seconds = *number;
    if (seconds.value_or(0) != 0) {
      return now_ + std::chrono::seconds(
                        std::clamp<std::int64_t>(*seconds, 0, limits::issued_token_time.count()));
    }
    const auto* text = json_member_of(object, "expires_at").if_string();
    const auto time = text != nullptr ? parse_time(text->subview()) : std::nullopt;
    // Go writes the year 1 for no time at all.
    if (!time || *time <= WallTime()) return now_ + otherwise;
    return std::min(*time, now_ + limits::issued_token_time);
  }

  Verdict<> in_value(json::value& value, FoundToken found) {
    if (value.is_null()) return {};
    if (!value.is_string()) return unreadable_issue("one is no string");
    found.value = trim(value.get_string().subview());
    if (found.value.empty()) return {};
    if (found.value.size() > limits::secret_bytes) return unreadable_issue("one is too long");
    const auto [scheme, rest] = split_once(found.value, ' ');
    constexpr std::size_t longest_scheme = 19;
    if (!rest.empty() && scheme.size() <= longest_scheme && is_alnum_or("-_", scheme)) {
      found.scheme = scheme;
      found.value = trim(rest);
    }
    auto stand_in = swap_(found);
    if (!stand_in) return pass(stand_in);
    if (!found.scheme.empty()) stand_in->insert(0, std::string(found.scheme) + ' ');
    value = json::string_view(*stand_in);
    return {};
  }

  WallTime now_;
  const TokenSwap& swap_;
  bool sends_headers_ = true;  // Xet's agent takes them for settings
};

}  // namespace

std::optional<Link> Link::parse(std::string_view url) {
  constexpr std::size_t longest = 16 * limits::kib;
  if (url.size() > longest) return std::nullopt;
  const Url parts = Url::split(url);
  const auto scheme = to_lower(parts.scheme.value_or(""));
  auto authority = Authority::parse(parts.authority);
  if (!authority || (scheme != "https" && scheme != "http")) return std::nullopt;
  const bool tls = scheme == "https";
  return Link{{std::move(authority->host), authority->port.value_or(tls ? https_port : http_port)},
              tls,
              std::string(parts.path.empty() ? "/" : parts.path),
              std::string(parts.query.substr(parts.query.empty() ? 0 : 1))};
}

std::optional<BearerChallenge> read_bearer_challenge(const Fields& fields) {
  constexpr std::size_t longest = 4 * limits::kib;
  std::optional<std::string_view> parameters;
  for (const Field& field : fields) {
    const auto [scheme, rest] = split_once(field.value, ' ');
    if (!equals_ignoring_case(field.name, "WWW-Authenticate") ||
        !equals_ignoring_case(scheme, "Bearer")) {
      continue;
    }
    if (parameters || rest.size() > longest) return std::nullopt;
    parameters = rest;
  }
  return parameters ? read_challenge_parameters(*parameters) : std::nullopt;
}

Verdict<std::string> swap_tokens(IssuingReply kind, std::string_view text, WallTime now,
                                 const TokenSwap& swap) {
  if (text.size() > limits::issuing_reply_bytes) return unreadable_issue("it is too long");
  auto reply = parse_json(without_byte_order_mark(text));
  if (!reply || !reply->is_object()) return unreadable_issue("it is no JSON object");
  TokenSwapper swapper(now, swap);
  auto swapped = kind == IssuingReply::registry ? swapper.in_registry_reply(reply->get_object())
                                                : swapper.in_batch(*reply);
  if (!swapped) return pass(swapped);
  return write_json(*reply);
}

}  // namespace postern

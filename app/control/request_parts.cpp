#include "app/control/request_parts.hpp"

#include <algorithm>

#include "app/config/sections.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t max_name_bytes = 128;
constexpr std::size_t max_labels = 64;
constexpr std::size_t max_label_value_bytes = 256;
constexpr std::size_t max_page_sessions = 1000;
constexpr std::size_t max_idempotency_key_bytes = 255;
constexpr std::size_t cursor_check_bytes = 4;

// A cursor that was cut or mistyped would otherwise skip sessions.
std::string cursor_after(const std::string& id) {
  return to_base64url(sha256(id).substr(0, cursor_check_bytes) + id);
}

Result<std::string> id_in_cursor(std::string_view cursor) {
  const std::string bytes = from_base64(cursor).value_or("");
  if (bytes.size() > cursor_check_bytes) {
    std::string id = bytes.substr(cursor_check_bytes);
    if (cursor_after(id) == cursor) return id;
  }
  return fail("cursor: '{}' is not from a page's `Link`; leave it out for the first page",
              printable(cursor, 80));
}

Result<SessionLabels> read_label_filters(const std::vector<std::string>& filters) {
  auto labels = parse_label_pairs(filters);
  if (!labels) return labels;
  if (auto checked = check_session_labels(*labels); !checked) return pass(checked);
  return labels;
}

Result<> merge_labels(const json::value& changes, SessionLabels& labels) {
  if (changes.is_null()) {
    labels.clear();
    return {};
  }
  auto given = from_json<std::map<std::string, std::optional<std::string>>>(changes);
  if (!given) return fail("expected an object of strings, with null for each label to remove");
  for (auto& [key, value] : *given) {
    if (value) {
      labels[key] = std::move(*value);
    } else {
      labels.erase(key);
    }
  }
  return check_session_labels(labels);
}

bool is_in_quotes(std::string_view text) {
  return text.size() >= 2 && text.front() == '"' && text.back() == '"';
}

}  // namespace

Result<> check_plain_name(std::string_view what, std::string_view name, std::string_view marks) {
  const auto is_plain = [marks](char c) { return is_alnum(c) || marks.contains(c); };
  if (!name.empty() && name.size() <= max_name_bytes && is_alnum(name.front()) &&
      std::ranges::all_of(name, is_plain)) {
    return {};
  }
  return fail(
      "'{}' can't be {}; use up to {} letters, digits and any of {}, from a letter or digit on",
      printable(name, max_name_bytes), what, max_name_bytes, marks);
}

Result<> check_label_key(std::string_view key) {
  return check_plain_name("a label's key", key, "._-/");
}

Result<SessionLabels> parse_label_pairs(const std::vector<std::string>& pairs) {
  SessionLabels labels;
  for (const auto& pair : pairs) {
    if (!pair.contains('=')) return fail("write KEY=VALUE, not '{}'", printable(pair, 80));
    const auto [key, value] = split_once(pair, '=');
    if (!labels.emplace(key, value).second) return fail("'{}' is given twice", printable(key, 80));
  }
  return labels;
}

Result<> check_session_labels(const SessionLabels& labels) {
  if (labels.size() > max_labels) return fail("a session has at most {} labels", max_labels);
  for (const auto& [key, value] : labels) {
    if (auto checked = check_label_key(key); !checked) return checked;
    const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
    if (value.size() > max_label_value_bytes || std::ranges::any_of(value, is_control)) {
      return fail("the label {} must be one line of at most {} bytes", key, max_label_value_bytes);
    }
  }
  return {};
}

Result<PolicyText> policy_text_of(const json::value& policy,
                                  const std::optional<std::string>& source) {
  const std::string name = printable(source.value_or("policy"));
  if (policy.is_string()) return PolicyText{std::string(policy.get_string().subview()), name};
  if (policy.is_object()) return PolicyText{write_json(policy), name};
  return fail("policy: expected an object, or a string of YAML");
}

// A filter that is misspelt and ignored would give more than was asked for.
Result<UrlQuery> read_query(std::string_view text, std::string_view known) {
  UrlQuery query(text);
  const auto names = split(known, ' ');
  std::vector<std::string_view> seen;
  for (const auto& [name, value] : query.parameters()) {
    if (name.empty() || !is_among(names, name)) {
      return fail("the parameter '{}' is not known; this route takes {}", printable(name, 80),
                  known.empty() ? "none" : replace_all(known, " ", ", "));
    }
    if (name == "label") continue;
    if (is_among(seen, name)) return fail("the parameter '{}' is given twice", name);
    seen.emplace_back(name);
  }
  return query;
}

Result<bool> read_switch(const UrlQuery& query, std::string_view name) {
  const std::string value = query.has(name) ? query.one(name) : "false";
  if (value != "true" && value != "false") return fail("{}: expected true or false", name);
  return value == "true";
}

Result<SessionListQuery> SessionListQuery::read(const UrlQuery& query) {
  SessionListQuery read;
  if (query.has("tenant")) read.tenant = query.one("tenant");
  if (read.tenant == "") return fail("tenant: it is empty");
  std::vector<std::string> filters;
  for (const auto& [name, value] : query.parameters()) {
    if (name == "label") filters.push_back(value.value_or(""));
  }
  auto labels = read_label_filters(filters);
  if (!labels) return fail("label: {}", labels.error().message);
  read.labels = std::move(*labels);
  if (query.has("state")) {
    read.state = query.one("state");
    if (read.state != "active" && read.state != "frozen" && read.state != "failed")
      return fail("state: expected active, frozen or failed");
  }
  if (query.has("limit")) {
    const auto limit = parse_integer<std::size_t>(query.one("limit")).value_or(0);
    if (limit == 0 || limit > max_page_sessions)
      return fail("limit: expected a number from 1 to {}", max_page_sessions);
    read.limit = limit;
  }
  if (query.has("cursor")) {
    auto id = id_in_cursor(query.one("cursor"));
    if (!id) return pass(id);
    read.after = std::move(*id);
  }
  return read;
}

std::string SessionListQuery::to_query() const {
  std::vector<std::string> parts;
  if (tenant) parts.push_back("tenant=" + percent_encode(*tenant));
  for (const auto& [key, value] : labels)
    parts.push_back(fmt::format("label={}%3D{}", percent_encode(key), percent_encode(value)));
  if (state) parts.push_back("state=" + percent_encode(*state));
  if (limit) parts.push_back(fmt::format("limit={}", *limit));
  if (!after.empty()) parts.push_back("cursor=" + cursor_after(after));
  return join(parts, "&");
}

Result<SessionPatch> SessionPatch::read(std::string_view body, SessionLabels present) {
  auto document = parse_json(body);
  if (!document) return pass(document);
  if (!document->is_object()) return fail("expected an object");
  SessionPatch patch{.labels = std::move(present)};
  for (const auto& entry : document->get_object()) {
    if (entry.key() == "labels") {
      if (auto merged = merge_labels(entry.value(), patch.labels); !merged)
        return fail("labels: {}", merged.error().message);
    } else if (entry.key() == "ttl") {
      patch.sets_ttl = true;
      if (entry.value().is_null()) continue;
      if (!entry.value().is_string()) return fail("ttl: expected a string such as 1h, or null");
      const auto ttl = parse_duration(entry.value().get_string().subview());
      if (!ttl) return fail("ttl: {}", ttl.error().message);
      patch.ttl = *ttl;
    } else {
      return fail("the key '{}' is not known; only `ttl` and `labels` can be changed here",
                  printable(entry.key(), 80));
    }
  }
  return patch;
}

Result<std::optional<std::string>> read_idempotency_key(const Fields& fields) {
  constexpr std::string_view name = "Idempotency-Key";
  auto key = fields.find(name);
  if (!key) return std::nullopt;
  if (fields.count(name) > 1) return fail("{}: it is given twice", name);
  if (is_in_quotes(*key)) key = key->substr(1, key->size() - 2);
  if (key->empty() || key->size() > max_idempotency_key_bytes ||
      !std::ranges::all_of(*key, [](char c) { return c >= ' ' && c <= '~'; })) {
    return fail("{}: expected 1 to {} printable ASCII characters", name, max_idempotency_key_bytes);
  }
  return std::string(*key);
}

std::string policy_tag(const std::string& session_id, std::uint64_t number) {
  return fmt::format("\"{}.{}\"", session_id, number);
}

Result<bool> meets_if_match(const Fields& fields, std::string_view tag) {
  if (fields.count("If-Match") == 0) return true;
  const auto given = fields.items("If-Match");
  const auto is_tag = [](std::string_view item) {
    return item == "*" || is_in_quotes(item.substr(item.starts_with("W/") ? 2 : 0));
  };
  if (given.empty() || !std::ranges::all_of(given, is_tag))
    return fail("If-Match: expected the policy's `ETag`, with its quotes");
  return is_among(given, std::string_view("*")) || is_among(given, tag);
}

}  // namespace postern

// Reads and checks the parts of a control request: names, labels, the query and the fields.
#pragma once

#include "app/state/session_policy.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

using SessionLabels = std::map<std::string, std::string>;

// Letters, digits and `marks`, which makes it safe in a path, a file's name and a terminal.
Result<> check_plain_name(std::string_view what, std::string_view name, std::string_view marks);
Result<> check_label_key(std::string_view key);
// Each is `KEY=VALUE`.
Result<SessionLabels> parse_label_pairs(const std::vector<std::string>& pairs);
Result<> check_session_labels(const SessionLabels& labels);
// From an object, or a string of YAML.
Result<PolicyText> policy_text_of(const json::value& policy,
                                  const std::optional<std::string>& source);

// `known` has spaces between its names. Only `label` may be repeated.
Result<UrlQuery> read_query(std::string_view text, std::string_view known);
// False if it is absent.
Result<bool> read_switch(const UrlQuery& query, std::string_view name);

inline constexpr std::string_view session_list_parameters = "tenant label state limit cursor";

struct SessionListQuery {
  std::optional<std::string> tenant;
  SessionLabels labels;
  std::optional<std::string> state;
  std::optional<std::size_t> limit;
  std::string after;  // an id

  static Result<SessionListQuery> read(const UrlQuery& query);
  std::string to_query() const;
  bool operator==(const SessionListQuery&) const = default;
};

// A JSON merge patch of a session.
struct SessionPatch {
  bool sets_ttl = false;
  std::optional<std::chrono::milliseconds> ttl;  // none: no end
  SessionLabels labels;                          // all that it will have

  static Result<SessionPatch> read(std::string_view body, SessionLabels present);
};

Result<std::optional<std::string>> read_idempotency_key(const Fields& fields);
// A policy's `ETag`. It has the id, since a name may pass to another session.
std::string policy_tag(const std::string& session_id, std::uint64_t number);
// True if there is no `If-Match`. `tag` has its quotes.
Result<bool> meets_if_match(const Fields& fields, std::string_view tag);

}  // namespace postern

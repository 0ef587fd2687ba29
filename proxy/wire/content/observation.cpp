#include "proxy/wire/content/observation.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/graphql.hpp"
#include "proxy/wire/content/mcp.hpp"

namespace postern {
namespace {

std::optional<Language> apparent_language(const RequestHead& head) {
  const auto path = head.path();
  if (path.ends_with("/git-receive-pack")) return Language::git;
  const Fields& fields = head.fields;
  const auto type = fields.find("content-type").value_or("");
  if (type.starts_with("application/graphql")) return Language::graphql;
  if (!type.starts_with("application/json")) return std::nullopt;
  if (path.contains("graphql") || path.ends_with("/gql")) return Language::graphql;
  // An MCP client accepts both kinds of reply. One of the older transport names its version.
  const auto accepted = fields.find("accept").value_or("");
  if ((accepted.contains("text/event-stream") && accepted.contains("application/json")) ||
      fields.find("mcp-protocol-version") || fields.find("mcp-session-id") ||
      path.ends_with("/mcp")) {
    return Language::mcp;
  }
  return std::nullopt;
}

void note_rejection(std::string_view line, std::vector<std::string>& rejected) {
  constexpr std::string_view mark = "ng ";
  if (!line.starts_with(mark)) return;
  const auto ref = trim(split_once(line.substr(mark.size()), ' ').first);
  if (is_action_name(ref) && rejected.size() < limits::written_entries) rejected.emplace_back(ref);
}

}  // namespace

std::vector<Action> actions_in_head(const RequestHead& head) {
  if (head.method == "GET" && head.target.ends_with("/info/refs?service=git-receive-pack")) {
    return {{Verb::prepare_push}};
  }
  if (head.method == "DELETE" && head.fields.find("mcp-session-id"))
    return {{Verb::session, "end"}};
  return {};
}

std::optional<ActionObserver> ActionObserver::for_request(const RequestHead& head) {
  if (head.method != "POST" || head.fields.find("content-encoding")) return std::nullopt;
  const auto language = apparent_language(head);
  if (!language) return std::nullopt;
  if (*language != Language::git && head.framing.length > limits::observed_body_bytes) {
    return std::nullopt;
  }
  return ActionObserver(head, *language);
}

std::optional<std::vector<Action>> ActionObserver::feed(std::string_view piece) {
  if (done_) return std::nullopt;
  const auto room = limits::observed_body_bytes - body_.size();
  body_ += piece.substr(0, room);
  auto actions = read(piece.empty(), piece.size() > room);
  done_ = actions.has_value();
  if (done_) std::string().swap(body_);
  return actions;
}

std::optional<std::vector<Action>> ActionObserver::read(bool ended, bool too_long) {
  std::vector<Action> none;
  if (language_ == Language::git) {
    const auto whole = push_.advance(body_, ended);
    if (whole && *whole) return push_.actions();
    if (!whole || too_long) return none;
  }
  if (too_long) return none;
  if (!ended) return std::nullopt;
  if (language_ == Language::mcp) return read_mcp_request(*head_, body_).value_or(none);
  // A label in the URL is no reason to leave a query unnamed.
  RequestHead bare = *head_;
  bare.target = head_->path();
  return read_graphql_request(bare, body_).value_or(none);
}

std::string_view PushReportReader::Packets::take(std::string_view& input) {
  constexpr std::size_t prefix_bytes = 4;
  constexpr std::size_t kept_bytes = limits::action_name_bytes + 8;
  if (left == 0) {
    start.clear();
    const auto more = input.substr(0, prefix_bytes - prefix.size());
    prefix += more;
    input.remove_prefix(more.size());
    if (prefix.size() < prefix_bytes) return {};
    const auto size = parse_integer<std::uint16_t>(prefix, 16);
    prefix.clear();
    broken = !size;
    if (!size || *size <= prefix_bytes) return {};
    left = *size - prefix_bytes;
  }
  const auto part = input.substr(0, left);
  input.remove_prefix(part.size());
  left -= part.size();
  start += part.substr(0, kept_bytes - start.size());
  return part;
}

void PushReportReader::feed(std::string_view piece, std::vector<std::string>& rejected) {
  while (!piece.empty() && !outer_.broken) {
    const bool is_first = outer_.left == 0 || outer_.start.empty();
    auto part = outer_.take(piece);
    if (outer_.is_whole()) note_rejection(outer_.start, rejected);
    if (part.empty() || !outer_.start.starts_with('\1')) continue;
    if (is_first) part.remove_prefix(1);
    while (!part.empty() && !on_band_.broken) {
      on_band_.take(part);
      if (on_band_.is_whole()) note_rejection(on_band_.start, rejected);
    }
  }
}

}  // namespace postern

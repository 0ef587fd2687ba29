#include "proxy/core/text.hpp"
#include "proxy/policy/policy.hpp"
#include "proxy/policy/rule.hpp"
#include "proxy/wire/content/method_override.hpp"
#include "proxy/wire/http/websocket.hpp"

namespace postern {
namespace {

// So that the log, questions and refusals hold none, and a rule holds for every session.
std::string with_bare_placeholders(std::string_view path) {
  constexpr std::string_view mark = "postern_placeholder_";
  constexpr std::string_view of_token = "issued_";
  constexpr std::size_t random_length = 32;
  std::string bare;
  for (auto at = path.find(mark); at != path.npos; at = path.find(mark)) {
    bare += path.substr(0, at + mark.size());
    path.remove_prefix(at + mark.size());
    const std::size_t skipped = path.starts_with(of_token) ? of_token.size() : 0;
    const auto random = path.substr(skipped, random_length);
    if (random.size() < random_length || !is_alnum_or("", random)) continue;
    bare.pop_back();
    path.remove_prefix(skipped + random_length);
  }
  return bare.append(path);
}

}  // namespace

Attempt attempt_of(const Destination& destination, const RequestHead& request, bool plaintext) {
  return {.destination = destination,
          .method = request.method,
          .path = with_bare_placeholders(request.path()),
          .websocket = is_websocket_handshake(request),
          .plaintext = plaintext,
          .method_overrides = method_overrides(request),
          .body = is_reading_method(request.method) && request.framing.has_body()};
}

Attempt login_attempt(const Destination& destination, std::shared_ptr<const Content> content) {
  return {.destination = destination,
          .method = "LOGIN",
          .path = "/",
          .content = std::move(content),
          .protocol = Protocol::postgres};
}

std::string describe_actions(const Attempt& attempt, std::size_t limit) {
  std::vector<std::string> items;
  items.reserve(attempt.method_overrides.size());
  for (const auto& method : attempt.method_overrides) items.push_back("method " + method);
  if (attempt.body) items.emplace_back(body_action);
  if (attempt.content) {
    for (const Action& action : attempt.content->actions) {
      items.push_back(printable(action.to_string()));
    }
  }
  std::size_t size = 0;
  for (std::size_t at = 0; at < items.size(); ++at) {
    size += items[at].size() + 2;
    if (size <= limit) continue;
    items[at] = fmt::format("and {} more", items.size() - at);
    items.resize(at + 1);
  }
  return join(items, ", ");
}

bool has_same_actions(const Attempt& left, const Attempt& right) {
  if (left.method_overrides != right.method_overrides || left.body != right.body) return false;
  if (!left.content || !right.content) return left.content == right.content;
  return left.content->actions == right.content->actions;
}

}  // namespace postern

#include "proxy/policy/matching.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/git.hpp"
#include "proxy/wire/llm/route.hpp"

namespace postern {

bool covers_protocol(const Rule& rule, const Attempt& attempt) {
  if (has_login(rule.protocol)) return rule.protocol == attempt.protocol;
  return !has_login(attempt.protocol) || !is_request_rule(rule);
}

bool lists_method(const Rule& rule, std::string_view method) {
  return rule.methods.empty() || is_among(rule.methods, method);
}

bool allows_method(const Rule& rule, const Attempt& attempt) {
  if (attempt.websocket) return allows_websocket(rule);
  return lists_method(rule, attempt.method) && (!attempt.body || allows_body(rule));
}

bool catches_method(const Rule& rule, const Attempt& attempt) {
  const auto could_list = [&rule](std::string_view method) {
    // Some origins take `delete` for DELETE.
    const auto is_it = [method](const auto& one) { return equals_ignoring_case(one, method); };
    return rule.methods.empty() || std::ranges::any_of(rule.methods, is_it);
  };
  return could_list(attempt.method) || ((attempt.websocket || attempt.body) && could_list("POST"));
}

bool answers_question(const Rule& answer, const Rule& proposal, std::string_view method) {
  const bool same_actions = answer.actions && proposal.actions
                                ? scope_includes(*answer.actions, *proposal.actions)
                                : answer.actions == proposal.actions;
  return answer.host == proposal.host && answer.protocol == proposal.protocol &&
         answer.paths == proposal.paths && same_actions &&
         (allows_websocket(answer) || !allows_websocket(proposal)) &&
         (allows_body(answer) || !proposal.body.value_or(false)) && lists_method(answer, method);
}

bool could_speak(const Rule& rule, const PathReadings& path) {
  if (!rule.actions || rule.actions->language == Language::postgres) return false;
  if (path.is_unreadable()) return true;
  return (rule.paths.empty() || path.could_match(rule.paths)) &&
         (rule.actions->language != Language::git || path.could_match(git_path_patterns())) &&
         (!has_llm(rule) || path.could_match(llm_path_patterns()));
}

bool allows(const Rule& rule, const Attempt& attempt) {
  const auto is_listed = [&rule](const std::string& method) { return lists_method(rule, method); };
  if (rule.actions) {
    const auto& content = attempt.content;
    const auto is_allowed = [&](const Action& action) {
      return scope_allows(*rule.actions, content->repository, action);
    };
    if (!content || content->actions.empty() ||
        !std::ranges::all_of(content->actions, is_allowed)) {
      return false;
    }
  }
  return allows_destination(rule, attempt.destination) && covers_protocol(rule, attempt) &&
         allows_method(rule, attempt) && std::ranges::all_of(attempt.method_overrides, is_listed) &&
         (rule.paths.empty() || PathReadings(attempt.path).always_matches(rule.paths));
}

bool allows_destination(const Rule& rule, const Destination& destination) {
  const auto& [host, wildcard, port] = rule.host;
  if (port ? !port->contains(destination.port) : !is_web_port(destination.port)) return false;
  if (!wildcard) return host == destination.host;
  if (host.name() == nullptr || destination.host.name() == nullptr) return false;
  const std::string& parent = host.name()->to_string();
  const std::string& name = destination.host.name()->to_string();
  return name.size() > parent.size() && name.ends_with(parent) &&
         name[name.size() - parent.size() - 1] == '.';
}

bool any_rule_names(const std::vector<Rule>& rules, const Destination& destination) {
  return std::ranges::any_of(
      rules, [&](const Rule& rule) { return allows_destination(rule, destination); });
}

}  // namespace postern

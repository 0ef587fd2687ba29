#include "proxy/wire/content/actions.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr auto verb_words = std::to_array<std::string_view>(
    {"fetch", "prepare-push", "push", "delete", "push-option", "lfs", "query", "mutation",
     "subscription", "tool", "request", "session", "call", "model", "server-tool",
     "unconfined-tool", "database"});
static_assert(verb_words.size() == static_cast<std::size_t>(Verb::database) + 1);

}  // namespace

Result<Action> Action::parse(std::string_view text) {
  text = trim(text);
  const auto word = text.substr(0, text.find(' '));
  const auto name = trim(text.substr(word.size()));
  const auto* found = std::ranges::find(verb_words, word);
  if (found != verb_words.end()) {
    const auto verb = static_cast<Verb>(found - verb_words.begin());
    const bool nameless = verb == Verb::fetch || verb == Verb::prepare_push || verb == Verb::call;
    const bool is_all = verb == Verb::database && name == every_database;
    if (nameless ? name.empty() : is_all || is_action_name(name)) {
      return Action{verb, std::string(name)};
    }
  }
  return fail(
      "'{}' is not an action; write one such as `fetch`, `push refs/heads/main`, `mutation "
      "addComment`, `tool search` or `model gpt-5`",
      printable(text, 80));
}

std::string Action::to_string() const {
  const auto word = verb_words.at(static_cast<std::size_t>(verb));
  return name.empty() ? std::string(word) : fmt::format("{} {}", word, name);
}

std::string_view name_of(Language language) {
  constexpr auto names =
      std::to_array<std::string_view>({"git", "graphql", "mcp", "llm", "postgres"});
  return names.at(static_cast<std::size_t>(language));
}

Language language_of(Verb verb) {
  if (verb == Verb::database) return Language::postgres;
  if (verb <= Verb::lfs) return Language::git;
  if (verb <= Verb::subscription) return Language::graphql;
  return verb <= Verb::session ? Language::mcp : Language::llm;
}

bool is_action_name(std::string_view name) {
  const auto is_odd = [](unsigned char c) { return c <= ' ' || c == 0x7f || c == '*'; };
  return !name.empty() && name.size() <= limits::action_name_bytes &&
         std::ranges::none_of(name, is_odd) && !mentions_placeholder(name);
}

Verdict<std::vector<Action>> distinct_actions(std::vector<Action> actions) {
  std::ranges::sort(actions, [](const Action& left, const Action& right) {
    return std::tie(left.verb, left.name) < std::tie(right.verb, right.name);
  });
  actions.erase(std::unique(actions.begin(), actions.end()), actions.end());
  if (actions.size() > limits::actions) {
    return refuse(Reason::limit_exceeded, "it names more than {} refs, fields or tools",
                  limits::actions);
  }
  actions.shrink_to_fit();
  return actions;
}

}  // namespace postern

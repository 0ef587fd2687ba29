#include "proxy/policy/action_scope.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/policy/path.hpp"

namespace postern {
namespace {

struct ScopeKey {
  Verb verb;
  std::string_view word;
};

constexpr auto scope_key_table = std::to_array<ScopeKey>({{Verb::fetch, "fetch"},
                                                          {Verb::push, "push"},
                                                          {Verb::delete_ref, "delete"},
                                                          {Verb::push_option, "push_options"},
                                                          {Verb::lfs, "lfs"},
                                                          {Verb::query, "queries"},
                                                          {Verb::mutation, "mutations"},
                                                          {Verb::subscription, "subscriptions"},
                                                          {Verb::tool, "tools"},
                                                          {Verb::request, "requests"},
                                                          {Verb::model, "models"},
                                                          {Verb::server_tool, "tools"},
                                                          {Verb::unconfined_tool, "tools"},
                                                          {Verb::database, "databases"}});

// What a client needs to connect and to learn what there is. None of them starts any work.
constexpr auto mcp_upkeep_methods = std::to_array<std::string_view>(
    {"initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen",
     "tools/list", "prompts/list", "resources/list", "resources/templates/list", "tasks/get",
     "tasks/result", "tasks/list", "tasks/update", "tasks/cancel"});

// Empty for a verb that no key names.
std::string scope_key_of(Verb verb) {
  const auto* key = std::ranges::find(scope_key_table, verb, &ScopeKey::verb);
  return std::string(key == scope_key_table.end() ? "" : key->word);
}

const std::vector<std::string>* written_patterns(const ActionScope& scope, Verb verb) {
  const auto found = scope.names.find(scope_key_of(verb));
  return found == scope.names.end() ? nullptr : &found->second;
}

// A slash means nothing in a tool's name, so there `*` crosses it.
std::string with_slashes_hidden(std::string text) {
  std::ranges::replace(text, '/', '\1');
  return text;
}

bool scope_names(const ActionScope& scope, const Action& action, LetterCase letters) {
  const auto* patterns = written_patterns(scope, action.verb);
  return patterns != nullptr && std::ranges::any_of(*patterns, [&](const std::string& pattern) {
           if (scope.language == Language::git) return glob_matches(pattern, action.name, letters);
           return glob_matches(with_slashes_hidden(pattern), with_slashes_hidden(action.name),
                               letters);
         });
}

bool scope_has_repository(const ActionScope& scope, std::string_view repository,
                          LetterCase letters) {
  return scope.repos.empty() || std::ranges::any_of(scope.repos, [&](const std::string& pattern) {
           return glob_matches(pattern, repository, letters);
         });
}

bool is_allowed_unnamed(const ActionScope& scope, const Action& action) {
  const bool written = written_patterns(scope, action.verb) != nullptr;
  const auto* fetch = written_patterns(scope, Verb::fetch);
  switch (action.verb) {
    case Verb::fetch:
    case Verb::query:
      return !written || action.name == "__typename";
    case Verb::lfs:
      return !written && action.name == "download" && (fetch == nullptr || !fetch->empty());
    case Verb::prepare_push:
      return scope_names_a_push(scope) ||
             scope_names(scope, {Verb::lfs, "upload"}, LetterCase::exact);
    case Verb::request:
      return action.name.starts_with("notifications/") || is_among(mcp_upkeep_methods, action.name);
    case Verb::model:
      return !written;
    default:
      return action.verb == Verb::session || action.verb == Verb::call ||
             action.verb == Verb::server_tool;
  }
}

}  // namespace

std::vector<std::string_view> scope_keys(Language language) {
  std::vector<std::string_view> words;
  for (const auto& key : scope_key_table) {
    if (language_of(key.verb) == language) add_once(words, key.word);
  }
  return words;
}

bool scope_allows(const ActionScope& scope, std::string_view repository, const Action& action) {
  return scope.language == language_of(action.verb) && scope_lists_repository(scope, repository) &&
         (is_allowed_unnamed(scope, action) || scope_names(scope, action, LetterCase::exact));
}

bool scope_catches(const ActionScope& scope, std::string_view repository, const Action& action) {
  if (scope.language != language_of(action.verb)) return false;
  if (!scope_could_list_repository(scope, repository)) return false;
  if (scope.names.empty() || scope_names(scope, action, LetterCase::any)) return true;
  if (action.verb == Verb::database) return action.name == every_database;
  // Whoever guards a ref against pushes means to keep it, and whoever bars fetches means all files.
  if (action.verb == Verb::delete_ref) {
    return scope_names(scope, {Verb::push, action.name}, LetterCase::any);
  }
  return action.verb == Verb::lfs && action.name == "download" &&
         scope_names(scope, {Verb::fetch}, LetterCase::any);
}

bool scope_lists_repository(const ActionScope& scope, std::string_view repository) {
  return scope_has_repository(scope, repository, LetterCase::exact);
}

bool scope_could_list_repository(const ActionScope& scope, std::string_view repository) {
  return scope_has_repository(scope, repository, LetterCase::any);
}

bool scope_names_a_push(const ActionScope& scope) {
  return std::ranges::any_of(std::array{Verb::push, Verb::delete_ref}, [&scope](Verb verb) {
    const auto* patterns = written_patterns(scope, verb);
    return patterns != nullptr && !patterns->empty();
  });
}

ActionScope exact_scope(std::string_view repository, const Action& action) {
  ActionScope scope{language_of(action.verb)};
  if (scope.language == Language::git) scope.repos.emplace_back(repository);
  // Preparing a push shows the refs, as a fetch does, and changes nothing.
  const auto key = scope_key_of(action.verb == Verb::prepare_push ? Verb::fetch : action.verb);
  if (!key.empty()) scope.names[key].emplace_back(action.name.empty() ? every_name : action.name);
  return scope;
}

bool scope_includes(const ActionScope& wide, const ActionScope& narrow) {
  if (wide.language != narrow.language || wide.repos != narrow.repos) return false;
  return std::ranges::all_of(narrow.names, [&wide](const auto& entry) {
    const auto found = wide.names.find(entry.first);
    return found != wide.names.end() &&
           std::ranges::all_of(entry.second, [&found](const std::string& name) {
             return is_among(found->second, name);
           });
  });
}

void add_to_scope(ActionScope& scope, const ActionScope& more) {
  for (const auto& [key, names] : more.names) {
    scope.names[key].insert(scope.names[key].end(), names.begin(), names.end());
  }
}

}  // namespace postern

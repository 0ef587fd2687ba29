// The `git`, `graphql`, `mcp`, `llm` or `databases` key of a rule.
#pragma once

#include <map>

#include "proxy/wire/content/actions.hpp"

namespace postern {

// The pattern that `true` stands for.
inline constexpr std::string_view every_name = "**";

struct ActionScope {
  Language language;
  std::vector<std::string> repos;  // empty means any
  // The patterns under each key that was written, such as `push`. `false` is an empty list.
  std::map<std::string, std::vector<std::string>> names;

  bool operator==(const ActionScope&) const = default;
};

// The keys that `names` can have.
std::vector<std::string_view> scope_keys(Language language);

// As an allow rule: what it names, and under the keys that it leaves out, what only reads.
bool scope_allows(const ActionScope& scope, std::string_view repository, const Action& action);
// As an ask or a deny rule: what it names, in any letter case, or everything if it names nothing.
bool scope_catches(const ActionScope& scope, std::string_view repository, const Action& action);

bool scope_lists_repository(const ActionScope& scope, std::string_view repository);
bool scope_could_list_repository(const ActionScope& scope, std::string_view repository);
// Whether it names a ref to push or delete.
bool scope_names_a_push(const ActionScope& scope);

// The scope that names this action alone.
ActionScope exact_scope(std::string_view repository, const Action& action);
// For exact scopes.
bool scope_includes(const ActionScope& wide, const ActionScope& narrow);
void add_to_scope(ActionScope& scope, const ActionScope& more);

}  // namespace postern

// The `always` answers of every Postern process of a state directory.
#pragma once

#include <functional>
#include <map>

#include "app/state/state_directory.hpp"
#include "proxy/policy/rule.hpp"

namespace postern {

struct SavedAnswer {
  std::string scope;
  Rule rule;
  std::string saved_at;  // RFC 3339
};

// A file that can't be read, or that a newer Postern wrote, fails each of these and stays as it is.
Result<std::vector<SavedAnswer>> read_saved_answers(const StateDirectory& state);
Result<> save_answer(const StateDirectory& state, const std::string& scope, const Rule& rule);
// By the old name, the new. Answers that then are the same become one.
Result<> rename_scopes(const StateDirectory& state,
                       const std::map<std::string, std::string>& renamed);
// Gives the ones that went.
Result<std::vector<SavedAnswer>> forget_answers(
    const StateDirectory& state, const std::function<bool(const SavedAnswer&)>& unwanted);

// Tenants that choose the same scope must not share answers.
std::string scope_of_tenant(std::string_view tenant, std::string_view scope);
// Empty if it is no tenant's.
std::string_view tenant_of_scope(std::string_view scope);

std::vector<Rule> rules_of_scope(const std::vector<SavedAnswer>& answers, std::string_view scope);

}  // namespace postern

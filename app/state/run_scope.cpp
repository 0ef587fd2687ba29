#include "app/state/run_scope.hpp"

#include <algorithm>

#include "app/state/saved_answers.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/project/old_homes.hpp"

namespace postern {
namespace {

constexpr std::string_view scope_start = "run in ";

std::string start_of_scopes(const view::Path& directory) {
  return std::string(scope_start) + printable(directory.native(), 4096);
}

}  // namespace

std::string run_scope(const view::Path& project, const std::optional<view::Path>& config_file) {
  return start_of_scopes(project) + " with " +
         (config_file ? printable(config_file->native(), 4096) : std::string("no config"));
}

std::string present_scope(const view::Path& state_directory, const std::string& scope) {
  const auto end =
      scope.ends_with(" with no config") ? scope.rfind(" with ") : scope.rfind(" with /");
  if (!scope.starts_with(scope_start) || end == std::string::npos) return scope;
  const view::Path directory = scope.substr(scope_start.size(), end - scope_start.size());
  // One that is gone may have been a repository of its own.
  if (!directory.is_absolute() || !view::is_folder(directory) ||
      view::resolve(directory).path != directory) {
    return scope;
  }
  return start_of_scopes(view::find_sharing(state_directory, directory).project) +
         scope.substr(end);
}

Result<> take_over_old_answers(const StateDirectory& state, const view::Sharing& sharing) {
  auto answers = read_saved_answers(state);
  if (!answers) return pass(answers);
  if (answers->empty()) return {};
  const auto checkouts = view::checkouts_to_take_over(sharing);
  const auto own = start_of_scopes(sharing.project) + " with ";
  std::map<std::string, std::string> renamed;
  for (const auto& answer : *answers) {
    const auto is_within = [&answer](const view::Path& checkout) {
      return answer.scope.starts_with(start_of_scopes(checkout));
    };
    if (answer.scope.starts_with(own) || !std::ranges::any_of(checkouts, is_within)) continue;
    auto scope = present_scope(state.path(), answer.scope);
    if (scope.starts_with(own)) renamed.emplace(answer.scope, std::move(scope));
  }
  return renamed.empty() ? Result<>() : rename_scopes(state, renamed);
}

}  // namespace postern

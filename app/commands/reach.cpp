#include "app/commands/reach.hpp"

namespace postern {

int with_state_directory(const CommonOptions& common, const StateTask& task) {
  const auto path = common.state_directory();
  if (!path) return report(path.error(), exit_usage);
  const auto state = StateDirectory::open(*path);
  if (!state) return report(state.error(), exit_failure);
  Loop loop;
  return loop.run(task(*state));
}

int report_unreached(const std::vector<std::string>& failures) {
  for (const auto& failure : failures) report({failure}, exit_failure);
  return failures.empty() ? 0 : exit_failure;
}

int report(const ApiError& error) {
  return report({error.message}, error.code == "bad_request" ? exit_usage : exit_failure);
}

}  // namespace postern

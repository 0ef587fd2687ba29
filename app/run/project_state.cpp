#include "app/run/project_state.hpp"

#include "app/state/run_scope.hpp"
#include "proxy/core/log_line.hpp"
#include "sandbox-glue/project/homes.hpp"
#include "sandbox-glue/project/old_homes.hpp"
#include "sandbox-glue/view/home.hpp"

namespace postern {

Result<std::optional<view::Path>> open_project_state(const RunRequest& request,
                                                     const view::Path& working_directory) {
  if (request.fresh && request.home) return fail("--fresh and --home exclude each other");
  auto state = StateDirectory::open(request.state_directory);
  if (!state) return pass(state);
  if (auto done = view::settle_sharing(state->path(), working_directory); !done) return pass(done);
  const auto sharing = view::find_sharing(state->path(), working_directory);
  if (auto done = take_over_old_answers(*state, sharing); !done) return pass(done);
  if (request.fresh) return std::nullopt;
  if (request.home) return view::named_home_path(state->path(), *request.home);

  for (const auto& line : view::take_over_old_homes(state->path(), working_directory, sharing)) {
    log_line(line);
  }
  auto home = view::private_home_path(state->path(), sharing.project);
  if (auto noted = view::note_project_of(home, sharing.project); !noted) return pass(noted);
  return home;
}

}  // namespace postern

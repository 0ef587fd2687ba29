// What the commands that talk to running Postern processes share.
#pragma once

#include "app/api/client.hpp"
#include "app/commands/commands.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

using StateTask = std::function<Task<int>(const StateDirectory&)>;

// Opens the state directory and runs the task, which gives the exit status.
int with_state_directory(const CommonOptions& common, const StateTask& task);
// Has the command call `task(state, *options)` in that way.
template <class Options, class Function>
void act_on_state(Command& command, const CommonOptions& common, std::shared_ptr<Options> options,
                  Function task) {
  command.action([&common, options = std::move(options), task = std::move(task)] {
    return with_state_directory(common, [&](const auto& state) { return task(state, *options); });
  });
}

// Says which processes did not answer. Gives 0 if all did.
int report_unreached(const std::vector<std::string>& failures);
// Bad usage if the process refused the request as such, else a failure.
int report(const ApiError& error);

// `prompts --watch`.
Task<int> watch_questions(const StateDirectory& state, bool as_json);

}  // namespace postern

// What the commands that talk to running Postern processes share.
#pragma once

#include "app/api/client.hpp"
#include "app/commands/commands.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

// Opens the state directory and runs the task, which gives the exit status.
int with_state_directory(const CommonOptions& common,
                         const std::function<Task<int>(const StateDirectory&)>& task);

// Says which processes did not answer. Gives 0 if all did.
int report_unreached(const std::vector<std::string>& failures);
// Bad usage if the process refused the request as such, else a failure.
int report(const ApiError& error);

Task<ApiResult<api::Answered>> send_answer(ControlClient client, std::string question_id,
                                           api::Answer answer);

// `prompts --watch`.
Task<int> watch_questions(const StateDirectory& state, bool as_json);

}  // namespace postern

// `session create`, and what it shares with the other `session` commands.
#pragma once

#include "app/commands/reach.hpp"

namespace postern {

void add_session_create_command(Command& session, CommonOptions& common);
void add_session_update_command(Command& session, CommonOptions& common);
void add_session_exec_command(Command& session, CommonOptions& common);
void add_run_change_commands(Command& session, CommonOptions& common);
void add_session_freeze_commands(Command& session, CommonOptions& common);

// Each is `KEY=VALUE`.
Result<std::map<std::string, std::string>> parse_label_flags(const std::vector<std::string>& flags);

// Prints the `warnings` of a reply.
void warn_of_each(const std::optional<std::vector<std::string>>& warnings);

}  // namespace postern

// Every command of `postern`. Each is defined in the file of its name.
#pragma once

#include <array>

#include "app/usage/command.hpp"

namespace postern {

void add_answer_command(Command& parent, CommonOptions& common);
void add_approvals_command(Command& parent, CommonOptions& common);
void add_audit_command(Command& parent, CommonOptions& common);
void add_ca_command(Command& parent, CommonOptions& common);
void add_changes_command(Command& parent, CommonOptions& common);
void add_check_command(Command& parent, CommonOptions& common);
void add_connect_command(Command& parent, CommonOptions& common);
void add_console_command(Command& parent, CommonOptions& common);
void add_credential_command(Command& parent, CommonOptions& common);
void add_doctor_command(Command& parent, CommonOptions& common);
void add_explain_command(Command& parent, CommonOptions& common);
void add_home_command(Command& parent, CommonOptions& common);
void add_import_command(Command& parent, CommonOptions& common);
void add_learn_command(Command& parent, CommonOptions& common);
void add_preset_command(Command& parent, CommonOptions& common);
void add_prompts_command(Command& parent, CommonOptions& common);
void add_reload_command(Command& parent, CommonOptions& common);
void add_run_command(Command& parent, CommonOptions& common);
void add_serve_command(Command& parent, CommonOptions& common);
void add_session_command(Command& parent, CommonOptions& common);
void add_state_command(Command& parent, CommonOptions& common);
void add_tenant_command(Command& parent, CommonOptions& common);
void add_trust_command(Command& parent, CommonOptions& common);

inline constexpr std::array all_commands{
    add_run_command,     add_serve_command,      add_reload_command,    add_check_command,
    add_explain_command, add_learn_command,      add_import_command,    add_preset_command,
    add_prompts_command, add_answer_command,     add_approvals_command, add_session_command,
    add_tenant_command,  add_credential_command, add_audit_command,     add_console_command,
    add_ca_command,      add_connect_command,    add_changes_command,   add_home_command,
    add_trust_command,   add_state_command,      add_doctor_command};

}  // namespace postern

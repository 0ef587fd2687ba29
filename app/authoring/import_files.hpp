// What another tool's settings say about files.
#pragma once

#include "app/authoring/import_builder.hpp"

namespace postern {

// One path under `key` of sandbox-runtime's or Claude Code's `filesystem`.
void import_file_entry(std::string_view key, std::string_view path, ImportBuilder& builder);

// One of Claude Code's `permissions.deny` or `permissions.ask`, other than of WebFetch.
void import_tool_guard(const std::string& origin, std::string_view rule, ImportBuilder& builder);

// Whether this entry of `allowWrite` is the working directory.
bool names_working_directory(std::string_view path);

}  // namespace postern

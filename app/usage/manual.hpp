#pragma once

#include <filesystem>

#include "app/usage/command_tree.hpp"
#include "proxy/core/result.hpp"

namespace postern {

// Writes postern.1, and postern-NAME.1 for each command, into a directory that exists.
Result<> write_manual(const CommandTree& root, const std::filesystem::path& directory);

}  // namespace postern

// The process that serves git's views.
#pragma once

#include <functional>
#include <span>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern::view {

// Postern's only argument when it is to be that process.
inline constexpr std::string_view git_server_command = "internal-git-view";

// Takes away all but the use of those directories.
using ConfineGitServer = std::function<Result<>(std::span<const int> directories)>;

// `link` brings the plan and then the FUSE device, and covers secrets from then on. When it closes,
// the server ends. Lines for the user go to `notes`. Gives an exit status.
int run_git_server(const UniqueFd& link, const UniqueFd& notes, const ConfineGitServer& confine);

}  // namespace postern::view

// Reads a list of hosts to deny: one on each line, or lines of a hosts file.
#pragma once

#include <string>
#include <string_view>

#include "proxy/core/result.hpp"

namespace postern {

// Each list adds a little to each decision.
inline constexpr std::size_t max_deny_lists = 64;
// Of a list's hosts, each with one byte more. They must fit into one message.
inline constexpr std::size_t max_deny_list_bytes = std::size_t{48} << 20U;

// Gives `DenyList::hosts`. An error starts with `file` and, if it is about one, the line.
Result<std::string> parse_deny_list(std::string_view text, std::string_view file);

}  // namespace postern

// The files that hooks, status lines and MCP servers name in their commands.
#pragma once

#include "proxy/core/json.hpp"
#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

struct NamedPath {
  Path path;             // absolute and tidy
  std::string variable;  // that it starts with, if any

  bool operator==(const NamedPath&) const = default;
};

// The absolute paths in shell text, with `~` and a leading variable expanded. Those that output is
// sent to are left out. Any text has a reading.
std::vector<NamedPath> paths_in_command(std::string_view command, const Environment& variables);
// Those of every command in an agent's settings.
std::vector<NamedPath> paths_in_document(const json::object& document,
                                         const Environment& variables);

}  // namespace postern::view

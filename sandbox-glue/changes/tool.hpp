// Runs the system's git or diff, with none of the user's variables or settings.
#pragma once

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

struct ToolCall {
  std::vector<std::string> words;      // the program's name first
  std::vector<std::string> variables;  // NAME=VALUE
  std::string_view input;
  std::vector<std::string_view> files;  // it finds them as /dev/fd/3, /dev/fd/4 and so on
  int input_file = -1;                  // in place of `input`
  int output_file = -1;                 // in place of `ToolOutcome::output`
};

struct ToolOutcome {
  int status;
  std::string output;
  std::string complaint;  // one line, safe for a terminal
};

// Blocks until it has ended.
Result<ToolOutcome> run_tool(const ToolCall& call);
// Its output. Any status but 0 is an error.
Result<std::string> tool_output(const ToolCall& call);

}  // namespace postern::view

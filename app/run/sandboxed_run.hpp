// One command in a sandbox, behind a proxy of its own.
#pragma once

#include "app/config/config.hpp"

namespace postern {

struct RunRequest {
  Config config;  // with what the flags add
  // Gives that anew, on any thread.
  std::function<Result<Config>(WithheldVariables)> load_config;
  std::filesystem::path state_directory;
  std::vector<std::string> command;
  std::vector<std::string> own_words;  // Postern's arguments, up to the command
  std::string name;                    // the session's; empty: made from the command
  std::optional<std::string> home;     // its name; none: the project's
  bool fresh = false;
  bool review = false;
  bool capture = true;
};

// The command's exit status. An error means that Postern failed.
Result<int> run_sandboxed(RunRequest request);

}  // namespace postern

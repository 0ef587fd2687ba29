// Brings the scripts that an agent's settings run. A hook whose script is missing blocks nothing.
#pragma once

#include "sandbox-glue/agent/file_copier.hpp"
#include "sandbox-glue/agent/named_paths.hpp"

namespace postern::view {

class ScriptBringer {
 public:
  // `variables` are those that a command may use outside.
  ScriptBringer(const AgentSetup& setup, const SetupSources& sources, Environment variables,
                Mounts& mounts, FileCopier& copier);

  // Copies each script that lies in the home, with the scripts that it mentions, and shows any
  // other read-only. Whatever else the commands name and the sandbox lacks gets a warning.
  Result<> bring(const SetupDocument& document, const json::object& content);

  // Those that the scripts' paths start with.
  const Environment& used_variables() const { return used_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::optional<std::string> path_in_home(const Path& named) const;
  bool is_there(const Path& named) const;
  // The inner result says why it can't come.
  Result<Result<>> bring_script(const Path& named);
  Result<> bring_mentioned(const Path& named);
  std::string why_lacking(const Path& named) const;
  // Of a file that is no script. It could be a key, so it does not come along.
  void warn_if_lacking(const Path& script, const Path& named);
  void note_variable(const NamedPath& named);

  const AgentSetup& setup_;
  const SetupSources& sources_;
  Environment variables_;
  Mounts& mounts_;
  FileCopier& copier_;
  std::set<Path> searched_;
  Environment used_;
  std::vector<std::string> warnings_;
};

}  // namespace postern::view

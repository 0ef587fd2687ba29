// Which of the user's files make up an agent's set-up, as its preset says.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace postern::view {

// A file of settings, in JSON or TOML. Its `projects` are cut down to this one.
struct SetupDocument {
  std::string path;                          // in the home; its last part may be a glob
  std::vector<std::string> only;             // keys; if there are none, all come along
  std::vector<std::string> only_of_project;  // the same within `projects`
  std::vector<std::string> drop;             // JSON pointers to what can't work inside
  std::map<std::string, std::string>
      adopt;                    // variables of the preset, and pointers to their values
  std::string defaults = "{}";  // JSON, for what the user has not set
  bool is_shared = false;       // the agent keeps its state in it, so keys are merged
  bool follows_api = false;     // the defaults name the user's gateway

  // `load_documents` sets these.
  std::optional<std::string> users;  // JSON, with the real keys
  bool is_unreadable = false;
  bool is_doubted = false;  // a sandbox could have written it
};

struct AgentSetup {
  std::string name;                // of its preset
  std::string folder;              // in the home
  std::string variable;            // that names another place for the folder
  std::vector<std::string> moved;  // files that lie in that place too, if it is named
  std::vector<std::string> copy;   // files and folders in the home; a last part may be a glob
  std::vector<std::string> never;  // logins and history
  std::vector<SetupDocument> documents;

  std::vector<std::string> left_out;  // `load_documents` sets this
};

}  // namespace postern::view

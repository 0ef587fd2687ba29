// What the sandbox of `postern run` is to see, and what not.
#pragma once

#include <optional>

#include "sandbox-glue/agent/sources.hpp"
#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/project/sharing.hpp"
#include "sandbox-glue/secrets/cover.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

struct SandboxFile {
  std::string path;  // absolute, or starting with `~/`
  std::string content;
};

class ProjectSecrets;

// The agents' set-ups that are copied into the home.
struct SetupRequest {
  std::vector<AgentSetup> agents;
  SetupSurroundings around;
  ProjectSecrets* secrets = nullptr;
};

// Paths are absolute, except that `read` and `write` may be relative to the working directory.
struct ViewRequest {
  Path working_directory;
  Environment host_environment;
  Path state_directory;  // holds the control sockets too
  Sharing sharing;
  std::optional<Path> private_home;  // where it is kept; none for one in memory
  bool review = false;
  std::vector<Path> read;
  std::vector<Path> write;
  std::vector<Path> devices;
  std::vector<std::string> hide;  // globs
  std::optional<Path> config_file;
  Path config_directory;
  std::vector<Path> secret_files;        // can't be read
  std::vector<Path> trusted_files;       // can't be changed
  std::vector<Path> trusted_if_present;  // the same, and made empty if the sandbox could make them
  std::optional<Path> audit_directory;
  std::string ca_pem;
  std::string known_hosts;  // for the proxy's SSH host key
  std::string signing_key;  // the public one; empty if commits are not signed
  std::vector<SandboxFile> placeholder_files;
  SetupRequest setups;
  std::string resolver_address;     // for resolv.conf; empty if the sandbox has no resolver
  std::string more_hosts;           // lines for /etc/hosts
  CoverSecrets cover_secrets;       // it must last as long as the view
  std::vector<std::string> reveal;  // what that leaves as it is
  int user_namespace = -1;          // the run's
  int first_descriptor = 3;
};

}  // namespace postern::view

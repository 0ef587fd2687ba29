// The files that the sandbox of `postern run` sees, and the guard on those that it can write.
#pragma once

#include <memory>
#include <optional>

#include "proxy/io/task.hpp"
#include "sandbox-glue/environment.hpp"

namespace postern {

struct SandboxFile {
  std::string path;  // absolute, or starting with `~/`
  std::string content;
};

// Paths are absolute, except that `read` and `write` may be relative to the working directory.
struct ViewRequest {
  std::filesystem::path working_directory;
  Environment host_environment;
  std::filesystem::path state_directory;  // holds the control sockets too
  bool fresh = false;
  std::vector<std::filesystem::path> read;
  std::vector<std::filesystem::path> write;
  std::vector<std::string> hide;  // globs
  std::optional<std::filesystem::path> config_file;
  std::filesystem::path config_directory;
  std::vector<std::filesystem::path> secret_files;   // can't be read
  std::vector<std::filesystem::path> trusted_files;  // can't be changed
  std::optional<std::filesystem::path> audit_directory;
  std::string ca_pem;
  std::vector<SandboxFile> placeholder_files;
  std::vector<SandboxFile> first_files;  // relative to the home; made unless they exist
  std::string resolver_address;          // for resolv.conf; empty if the sandbox has no resolver
  std::string hostname;  // the sandbox's, for /etc/hosts; empty if it keeps the host's
  int first_descriptor = 3;
};

class View {
 public:
  // Call this outside the sandbox's namespaces, while the process has one thread. It forks a
  // process that cleans up the workspace if this one is killed.
  static Result<std::unique_ptr<View>> prepare(const ViewRequest& request);
  ~View();

  // Bubblewrap's arguments for every mount (/proc, /dev, /tmp and /run too) and `--chdir`. They
  // need `--unshare-pid`. The root and /run stay writable, so more mounts can follow.
  const std::vector<std::string>& arguments() const;
  // descriptors()[n] must be bubblewrap's descriptor `first_descriptor + n`. The view owns them.
  std::vector<int> descriptors() const;
  // HOME, PWD, the trust variables and the like, for `EnvironmentRequest::provided`.
  const Environment& environment() const;
  // For stderr before the command starts: one line each, safe for a terminal, with no prefix.
  const std::vector<std::string>& warnings() const;

  // Undoes dangerous changes to the workspace as they happen. It never finishes: start it before
  // the command, and cancel it afterwards.
  Task<> guard();
  // Whether the host has replaced a hidden file or one of Postern's, which uncovers it. The sandbox
  // must then be ended at once.
  std::optional<Error> breach() const;
  Task<Error> await_breach() const;
  // The last check, for when every process of the sandbox is gone. Gives lines like `warnings`.
  std::vector<std::string> finish();

 private:
  struct State;
  explicit View(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace postern

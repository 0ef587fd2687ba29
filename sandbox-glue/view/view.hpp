// The files that the sandbox of `postern run` sees, and the guard on those that it can write.
#pragma once

#include "sandbox-glue/changes/store.hpp"
#include "sandbox-glue/view/grants.hpp"
#include "sandbox-glue/view/home.hpp"
#include "sandbox-glue/view/stage.hpp"
#include "sandbox-glue/workspace/janitor.hpp"
#include "sandbox-glue/workspace/tripwire.hpp"

namespace postern::view {

class View {
 public:
  // Call this outside the sandbox's namespaces, while the process has one thread. It forks a
  // process that cleans up the workspace if this one is killed.
  static Result<std::unique_ptr<View>> prepare(const ViewRequest& request);
  ~View();

  // Bubblewrap's arguments for every mount (/proc, /dev, /tmp and /run too) and `--chdir`. They
  // need `--unshare-pid`. The root and /run stay writable, so more mounts can follow.
  const std::vector<std::string>& arguments() const { return launch_.arguments; }
  // descriptors()[n] must be bubblewrap's descriptor `first_descriptor + n`. The view owns them.
  std::vector<int> descriptors() const;
  // Bubblewrap must start in it.
  int mount_namespace() const { return stage_.mount_namespace(); }
  // HOME, PWD, the trust variables and the like, for `EnvironmentRequest::provided`.
  const Environment& environment() const { return environment_; }
  // For stderr before the command starts: one line each, safe for a terminal, with no prefix.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // Undoes dangerous changes to the workspace as they happen. It never finishes: start it before
  // the command, and cancel it afterwards.
  Task<> guard() { return guard_.watch(); }
  // Whether the host has replaced a hidden file or one of Postern's, which uncovers it. The sandbox
  // must then be ended at once.
  std::optional<Error> breach() const { return tripwire_.breach(); }
  Task<Error> await_breach() const { return tripwire_.watch(); }
  // The last check, for when every process of the sandbox is gone. Gives lines like `warnings`.
  std::vector<std::string> finish();

 private:
  View(const ViewRequest& request, Stage stage);

  // In this order: each step judges paths by the mounts before it.
  Result<> mount_directories(const ViewRequest& request);
  Result<> mask_files(const ViewRequest& request);
  void protect_workspace(const ViewRequest& request);
  Result<> mount_own_files(const ViewRequest& request);
  Result<> seal(const ViewRequest& request);

  Stage stage_;
  HeldStore held_;
  Path home_;
  std::optional<PrivateHome> private_home_;
  Mounts mounts_;
  Grants grants_;
  Guard guard_;
  Tripwire tripwire_;
  std::unique_ptr<Janitor> janitor_;
  MountArguments launch_;
  Environment environment_;
  std::vector<std::string> warnings_;
};

}  // namespace postern::view

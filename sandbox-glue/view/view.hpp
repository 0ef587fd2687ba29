// The files that the sandbox of `postern run` sees, and what becomes of those that it writes.
#pragma once

#include "sandbox-glue/agent/throwaway.hpp"
#include "sandbox-glue/changes/store.hpp"
#include "sandbox-glue/git/ignore_list.hpp"
#include "sandbox-glue/git/views.hpp"
#include "sandbox-glue/project/lagging_files.hpp"
#include "sandbox-glue/review/private_git.hpp"
#include "sandbox-glue/review/review.hpp"
#include "sandbox-glue/view/grants.hpp"
#include "sandbox-glue/view/home.hpp"
#include "sandbox-glue/view/stage.hpp"
#include "sandbox-glue/workspace/janitor.hpp"
#include "sandbox-glue/workspace/tripwire.hpp"
#include "sandbox-glue/workspace/workspace.hpp"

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
  int mount_namespace() const { return anchored_.mount_namespace.get(); }
  bool has_mounted_files() const { return workspace_.has_copies_of_files(); }
  // HOME, PWD, the trust variables and the like, for `EnvironmentRequest::provided`.
  const Environment& environment() const { return environment_; }
  // For stderr before the command starts: one line each, safe for a terminal, with no prefix.
  const std::vector<std::string>& warnings() const { return warnings_; }
  // The same, of what came along of each agent's set-up.
  const std::vector<std::string>& setup_summaries() const { return setup_summaries_; }

  // Follows the workspace. Start it before the command, and cancel it afterwards. If it finishes,
  // something is uncovered, and the sandbox must be ended at once.
  Task<Error> attend();
  // The same for what it has not seen yet.
  std::optional<Error> breach() const;
  // A file whose secrets the sandbox may have read, as it is to be shown.
  Task<std::string> next_exposure();
  // The last check, for when every process of the sandbox is gone. Gives lines like `warnings`.
  std::vector<std::string> finish();

  // A view of one more path, with every protection in place and nothing of it in the sandbox yet.
  // Null if the sandbox has it that way already. `request` is the one that this was made from.
  Result<std::unique_ptr<View>> prepare_late(ViewRequest request, const Path& path,
                                             bool writable) const;
  const Path& late_place() const { return late_place_; }
  // Puts it into the sandbox. From then on this view attends to it, and finishes it.
  Result<> show_late(std::unique_ptr<View> late, int sandbox_namespace);
  // Fails if the sandbox can reach one of Postern's own files that only `after` has.
  Result<> check_reserved(const ViewRequest& before, const ViewRequest& after) const;

 private:
  View(const ViewRequest& request, Stage stage);

  // In this order: each step judges paths by the mounts before it.
  Result<> mount_directories(const ViewRequest& request);
  Result<> mask_files(const ViewRequest& request);
  Result<> bring_setups(const ViewRequest& request);
  Result<> mount_review(const ViewRequest& request);
  Result<> protect_workspace(const ViewRequest& request);
  Result<> mount_git(const ViewRequest& request, const std::vector<Path>& repositories,
                     const std::vector<GitSetting>& global_settings);
  Result<> mount_own_files(const ViewRequest& request);
  Result<> seal(const ViewRequest& request);
  // The part of `finish` that is done even if Postern is killed.
  std::vector<std::string> tidy_up();
  void ignore_in_git(const Path& place) const;
  // Whether the rest of the checkout is only readable.
  bool is_below_checkout() const;
  WorkspacePlan workspace_plan() const;
  std::set<Path> kept_beside_project() const;

  Mounts present_mounts() const;
  Result<> check_late(const Mounts& present, const Resolved& wanted, bool writable) const;
  Result<> check_crossings(const View& late, const Mounts& present) const;
  Result<> narrow_to(const Path& place, const Mounts& present, bool writable);
  Task<Error> attend_late();
  Task<std::string> next_late_exposure();
  Task<std::string> next_own_exposure();

  Stage stage_;
  HeldStore held_;
  Path home_;
  std::unique_ptr<Throwaway> throwaway_;
  std::optional<PrivateHome> private_home_;
  Mounts mounts_;
  Grants grants_;
  Path empty_file_;
  std::vector<Path> hidden_files_;
  std::set<Path> beside_project_;
  std::unique_ptr<GitViews> git_;            // none without a repository, or without FUSE
  std::unique_ptr<PrivateGit> private_git_;  // in its place without FUSE, and under review
  std::optional<Overlay> review_;
  std::optional<LaggingFiles> lagging_;
  IgnoreList ignored_;
  Workspace workspace_;
  Tripwire tripwire_;
  std::unique_ptr<Janitor> janitor_;
  AnchoredNamespace anchored_;
  MountArguments launch_;
  Environment environment_;
  std::vector<std::string> warnings_;
  Environment setup_variables_;
  std::vector<std::string> setup_summaries_;
  const View* first_ = nullptr;  // these two are for a late view
  Path late_place_;
  Signal late_changed_;
  std::vector<std::unique_ptr<View>> late_;
};

}  // namespace postern::view

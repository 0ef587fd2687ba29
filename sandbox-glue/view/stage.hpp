// A mount namespace between the host's and the sandbox's. What is mounted here, at the host's own
// paths, comes along when bubblewrap binds a directory above it. Unlike bubblewrap's mounts, these
// can be of any kind, cost little each, and can be added while the sandbox runs.
#pragma once

#include "sandbox-glue/network/namespace_job.hpp"
#include "sandbox-glue/view/anchor.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

class Stage {
 public:
  // It can give descriptors back.
  using Work = std::function<Result<std::vector<UniqueFd>>()>;

  // `user_namespace` is the run's, and must outlive this.
  static Result<Stage> make(int user_namespace);

  // Does the work in a child, which may mount here. Each call forks, so do much in one.
  Result<std::vector<UniqueFd>> run(const Work& work) const;
  // Last before the sandbox starts; gives the mount namespace in which it must. Later mounts then
  // reach it too, but for a namespace that it has cut off: only those from before hide anything
  // from a hostile command. Those are to be bound from `sources`.
  Result<AnchoredNamespace> share(const Path& sources, const Anchors& anchors) const;
  int user_namespace() const { return user_namespace_; }

 private:
  Stage(int user_namespace, UniqueFd mount_namespace)
      : user_namespace_(user_namespace), mount_namespace_(std::move(mount_namespace)) {}

  int user_namespace_;
  UniqueFd mount_namespace_;
};

// For `Stage::Work`. None follows a symbolic link, anywhere in a path.

// As it is now, whatever is mounted over it or above it later.
Result<UniqueFd> open_place(const Path& place);
// With the mounts below `source`.
Result<> bind_place(const UniqueFd& source, const Path& place);
Result<> bind_place(const Path& source, const Path& place);
// Onto itself, so that whatever is bound from it is read-only too.
Result<> bind_read_only(const Path& place);
Result<> mount_place(const char* type, const Path& place, const std::string& options);
// A copy that is attached nowhere, with the mounts below it as they are now.
Result<UniqueFd> clone_mounts(const UniqueFd& place);
Result<UniqueFd> clone_mounts(const Path& place);
Result<> move_mounts(const UniqueFd& tree, const UniqueFd& target);
// `place` may itself be a link.
Result<> attach_mounts(Result<UniqueFd> tree, const Path& place);

}  // namespace postern::view

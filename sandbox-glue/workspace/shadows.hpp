// Files and directories of the host in whose place the sandbox has a copy from the store.
#pragma once

#include <list>

#include "sandbox-glue/view/stage.hpp"
#include "sandbox-glue/workspace/mount_points.hpp"
#include "sandbox-glue/workspace/refresh.hpp"

namespace postern::view {

struct Shadow {
  enum class Kind {
    setting,
    new_setting,  // a mount came too late for it, so what lies beneath may be the sandbox's
    secret,
    hidden,  // it has no copy, and shows as empty
  };

  Path place;  // where it was at first: a sandbox can rename the directories above it
  Path named_as;
  Kind kind;
  Author author;
  Directory parent;
  std::optional<Birth> mounted_on;
  ChangeTime refreshed_for{};
  Clock::time_point last_seen = Clock::now();
  std::vector<Path> conflicts;  // as `Refresh` has them
  bool has_secrets = false;
  bool was_uncovered = false;  // and has been mounted again

  std::string name() const { return place.filename(); }
  // Whether the host has put another file there, which has ended the mount.
  bool is_uncovered() const;
};

class Shadows {
 public:
  Shadows(const Stage& stage, const HeldStore& held, Covering& covering, MountPoints& mount_points)
      : stage_(stage), held_(held), covering_(covering), mount_points_(mount_points) {}

  // Before any is added. Within a shadow, the first stay the host's, and the others are masked.
  void leave_out(std::set<Path> native, const std::set<Path>& masked, Path empty_file);
  bool is_native(const Path& place) const { return native_.contains(place); }

  // Makes its copy. `mount` must follow.
  Result<Shadow*> add(const Path& place, Shadow::Kind kind, Author author = Author::user,
                      const Path& named_as = {});
  // Mounts each that is uncovered. None of the `pinned` directories can then be renamed.
  Result<> mount(const std::set<Path>& pinned = {});
  // Brings its copy into step, if the host's has changed.
  Result<> refresh(Shadow& shadow);
  // Once the sandbox has gone. The copies go where a renamed directory has taken their files.
  void follow_moves();

  Shadow* find(const Directory& parent, const std::string& name);
  // Whether it is one, or a part of one, and that has not been moved.
  bool covers(const Path& place) const;
  bool has_files() const;
  std::list<Shadow>& all() { return shadows_; }

 private:
  std::vector<Path> native_parts_of(const Shadow& shadow) const;
  Result<> mount_one(const Shadow& shadow) const;

  const Stage& stage_;
  const HeldStore& held_;
  Covering& covering_;
  MountPoints& mount_points_;
  std::set<Path> native_;
  std::set<Path> left_out_;
  Path empty_file_;
  std::list<Shadow> shadows_;
  bool has_mounted_ = false;
};

}  // namespace postern::view

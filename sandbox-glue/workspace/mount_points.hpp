// Empty files and directories on the host, made only to be mounted on.
#pragma once

#include "sandbox-glue/changes/store.hpp"

namespace postern::view {

// In the HeldStore's directory. Each run holds a shared lock on it.
inline constexpr const char* mount_points_list_name = "mount-points";

// Removing one would unmount it for every run, so the project's last run removes them all.
class MountPoints {
 public:
  explicit MountPoints(const HeldStore& held) : held_(held) {}

  // Before it mounts on anything.
  Result<> begin_use();
  Result<> make(const Directory& parent, const Path& place, EntryType type);
  // For one that is there.
  Result<> adopt(const Path& place) const;
  bool has(const Path& place) const;
  void remove_unless_in_use() const;
  int descriptor() const { return lock_.get(); }

 private:
  Path list() const { return held_.directory() / mount_points_list_name; }

  const HeldStore& held_;
  UniqueFd lock_;
};

}  // namespace postern::view

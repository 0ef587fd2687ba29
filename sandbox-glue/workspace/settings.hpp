// Keeps from the host what the sandbox writes into the settings that tools run.
#pragma once

#include <map>

#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/workspace/notes.hpp"
#include "sandbox-glue/workspace/shadows.hpp"

namespace postern::view {

// A setting that exists is a shadow. No mount can cover a name that does not, so a new one is taken
// over within moments at the top of a root, and taken out at the end anywhere else.
class Settings {
 public:
  Settings(const Mounts& mounts, const HeldStore& held, Covering& covering,
           MountPoints& mount_points, Shadows& shadows, Notes& notes)
      : mounts_(mounts),
        held_(held),
        covering_(covering),
        mount_points_(mount_points),
        shadows_(shadows),
        notes_(notes) {}

  // These are for before the start.
  // The path, with each link on the way, stays the user's whether or not it exists.
  Result<> guard(const Path& path);
  // Before `guard`, for a path that the sandbox must not make even for a moment. If it is missing,
  // the host gets an empty file for the run, or a directory if the path ends in a slash.
  void reserve(const Path& path);
  // For a setting that a mount would get in the way of.
  void remember(const Path& place);
  // The settings that the store has copies of, whether or not the host has them.
  std::vector<Path> held_in(const std::vector<Path>& roots) const;
  // Puts a held one back until the sweep, or else git would commit its removal.
  void lend(const Path& place) const;
  const std::set<Path>& guarded() const { return guarded_; }
  // The directories in which a guarded path could appear.
  std::set<Path> directories_to_watch() const;

  // Takes over what has appeared at a guarded path.
  Result<> check();
  // Once the sandbox has gone. `found` are all the settings that there are now.
  void sweep(const std::vector<Path>& found, const std::vector<Path>& roots);

 private:
  bool is_open_to_sandbox(const Path& place) const;
  Result<> show_earlier_change(const Path& place);
  // Gives where it leads now.
  Resolved restore_links(const Path& path);
  Result<> take_over(const Path& place);
  void empty_beneath(Shadow& shadow, bool is_over);
  void take_out(const Path& place, const std::vector<Path>& roots);
  void report(const Path& place, const Result<bool>& moved);

  const Mounts& mounts_;
  const HeldStore& held_;
  Covering& covering_;
  MountPoints& mount_points_;
  Shadows& shadows_;
  Notes& notes_;
  std::set<Path> guarded_;
  std::map<Path, Entry> remembered_;  // links on the way, and the files of settings with no shadow
  std::map<Path, Clock::time_point> taken_over_;
  std::map<Path, std::string> first_copies_;  // until the host's file has been emptied
};

}  // namespace postern::view

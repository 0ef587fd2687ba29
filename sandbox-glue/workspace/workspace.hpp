// Keeps the workspace's secrets from the sandbox, and the sandbox's settings from the host.
#pragma once

#include "sandbox-glue/workspace/directory_events.hpp"
#include "sandbox-glue/workspace/repositories.hpp"
#include "sandbox-glue/workspace/scan.hpp"
#include "sandbox-glue/workspace/settings.hpp"

namespace postern::view {

struct WorkspacePlan {
  std::vector<Path> roots;       // the writable directories, of which none lies in another
  std::vector<Path> others;      // the files and read-only directories that the user has given
  std::optional<Path> checkout;  // read-only, and above the working directory
  std::vector<Path> lifted;      // what `--write` names
  std::vector<Path> hidden_files;
  std::vector<std::string> reveal;
  std::optional<Path> private_home;
  Path empty_file;
  bool is_live = true;  // what the sandbox writes lands on the host
};

class Workspace {
 public:
  Workspace(const Mounts& mounts, const Stage& stage, const HeldStore& held, CoverSecrets cover,
            const Path& working_directory);

  // Reads the names in all of the roots. It fails if a directory could hide some.
  Result<> survey(WorkspacePlan plan);
  const Scan& found() const { return found_; }
  // Those that a mount would not get in the way of.
  std::vector<Path> lasting(const std::vector<Path>& places) const;
  // Before `protect`: makes the settings at the top of the read-only checkout writable, as copies.
  Result<> hold_settings_at_top(Mounts& mounts);
  // `run_by_git` is what git's config and hooks name outside its own directories.
  Result<> protect(const std::vector<Path>& run_by_git, OpenRepositories::IsServed is_served);
  void follow_covered(std::function<void(const Path&)> tell) { covering_.follow(std::move(tell)); }
  std::vector<Path> tracked_mounted_files();
  void expect_checkouts(std::vector<Path> private_objects) {
    covering_.expect_checkouts(std::move(private_objects));
  }
  bool has_copies_of_files() const { return shadows_.has_files(); }
  const std::set<Path>& guarded_paths() const { return settings_.guarded(); }
  std::vector<std::string> take_notes();
  // To worktrees, whose removal a mount would stop. Only once `finish` is sure to follow.
  void lend_held_settings() const;

  // Follows the workspace while the sandbox runs. It ends only if a file can't be covered.
  Task<Error> watch();
  // Finishes with the next file whose secrets the sandbox may have read before they were covered.
  Task<Path> next_exposure();
  // Once every process of the sandbox is gone.
  void finish();
  std::vector<int> descriptors();

 private:
  Scan scan_roots() const;
  Result<Scan> scan_rest_of_checkout() const;
  Result<> guard_settings(const std::vector<Path>& run_by_git, std::set<Path>& pinned);
  Result<> cover_secrets(std::set<Path>& pinned);
  // Gives whether it is a shadow now.
  Result<bool> cover_file(const Path& path, Author author, bool is_early);
  Result<> react_to(const std::vector<DirectoryEvents::Change>& changes);
  void watch_new_directory(const Path& directory, std::set<Path>& secret_files);
  Result<> follow_saves();
  Result<> check_all();

  const Mounts& mounts_;
  Notes notes_;
  Covering covering_;
  MountPoints mount_points_;
  Shadows shadows_;
  Settings settings_;
  OpenRepositories repositories_;
  DirectoryEvents events_;
  WorkspacePlan plan_;
  Scan found_;
  std::vector<Path> held_settings_;
  std::vector<Path> readable_directories_;  // to be watched
  std::set<std::string> passed_over_;
  std::set<Path> open_checkouts_;  // that are watched
  std::set<Path> watched_names_;
  ChangeTime started_{};
  Clock::time_point busy_until_;
  std::list<Path> exposures_;
  Signal exposed_;
};

}  // namespace postern::view

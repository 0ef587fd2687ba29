// Shows git directories to a sandbox through a file system that judges each write before the host
// gets it. docs/reference/git.md has the rules.
#pragma once

#include <memory>

#include "sandbox-glue/changes/store.hpp"
#include "sandbox-glue/secrets/cover.hpp"
#include "sandbox-glue/view/stage.hpp"
#include "sandbox-glue/workspace/git_config.hpp"

namespace postern::view {

// Paths are absolute and have no links in them.
struct GitViewRequest {
  Path working_directory;  // messages are relative to it
  Path home;
  Path checkout;  // the working directory's: its HEAD and index are the sandbox's to change
  // Checkouts and bare repositories. Their submodules and worktrees are found from them. One whose
  // git directory is not within `writable` is passed over.
  std::vector<Path> repositories;
  std::vector<Path> writable;  // the host's directories that the sandbox can write
  std::vector<Path> lifted;    // what `--write` names
  // What is masked. Within a git directory the view sees to that, and no mount is needed.
  std::vector<Path> hidden;
  std::vector<GitSetting> global_settings;  // the user's
  CoverSecrets cover_secrets;               // it must last as long as the views
};

class GitViews {
 public:
  // Fails, with the reason, where no view can be made. It changes nothing.
  static Result<> probe(const Stage& stage);
  // Starts the server and mounts the views. It also covers the `.git` files that lead to them, and
  // pins the directories above both. Mount anything that lies within a git directory afterwards.
  static Result<std::unique_ptr<GitViews>> mount(const Stage& stage, const HeldStore& held,
                                                 GitViewRequest request);
  // Finishes, for a sandbox that never started.
  ~GitViews();

  // Whether a view judges this git directory, be it a submodule's or worktree's that is new.
  bool serves(const Path& git_directory) const;
  // Whether the sandbox can reach this place, of any kind, only through a view.
  bool covers(const Path& place) const;
  // The sandbox has placeholders for this file, so it is kept out of each index.
  void note_covered(const Path& place);
  // Answers the server, so it must run while the sandbox does. It finishes if the server dies or a
  // view loses its place, and the sandbox must then be ended. The server ends with it.
  Task<Error> attend();
  // For when the sandbox is gone AND the repositories that have no view have been checked: only now
  // does the host's git look into new submodules. Gives lines for the user.
  std::vector<std::string> finish();

  struct State;
  explicit GitViews(std::unique_ptr<State> state);

 private:
  std::unique_ptr<State> state_;
};

// What the host's git would run or obey in `checkout`, outside its git directory: the places that
// `core.hooksPath`, `core.fsmonitor` and includes name, and where linked hooks and configs lead.
// They are absolute, need not exist, and may have links in them. A directory ends in a slash.
std::vector<Path> places_named_by_git(const Path& checkout, const Path& home,
                                      const std::vector<GitSetting>& global_settings);

}  // namespace postern::view

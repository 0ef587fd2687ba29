// The repositories that have no view: new ones, and those in directories that tools remove whole.
// What would make the host's git run something is taken out of them after it has been written.
#pragma once

#include <functional>
#include <map>

#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/workspace/covering.hpp"
#include "sandbox-glue/workspace/notes.hpp"

namespace postern::view {

class OpenRepositories {
 public:
  using IsServed = std::function<bool(const Path& git_directory)>;

  OpenRepositories(const Mounts& mounts, const HeldStore& held, Covering& covering, Notes& notes)
      : mounts_(mounts), held_(held), covering_(covering), notes_(notes) {}

  void start(IsServed is_served);
  // Before the sandbox starts. What it holds now is the user's, wherever it is moved.
  void remember(const Path& git_directory);

  bool is_served(const Path& git_directory) const { return is_served_(git_directory); }
  // `is_over`: the sandbox has gone, so no git command is half done.
  void check(const Path& git_directory, bool is_over);
  // Where its `.git` leads.
  void check_checkout(const Path& checkout, bool is_over);

 private:
  using Files = std::map<std::string, Entry>;

  void check_config(const Directory& directory, const std::string& name, const Entry& before,
                    bool is_over);
  Result<> hold_settings(const Path& place, const Entry& written, const Entry& harmless);
  void take_out(const Directory& parent, const Path& place, const Files& before, const Path& base,
                bool is_over = true);

  const Mounts& mounts_;
  const HeldStore& held_;
  Covering& covering_;
  Notes& notes_;
  IsServed is_served_;
  std::map<Birth, Files> known_;
  std::set<Birth> served_;
  ChangeTime started_{};
};

}  // namespace postern::view

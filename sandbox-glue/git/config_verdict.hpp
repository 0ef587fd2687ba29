// Which of a sandbox's changes to git's config the host gets.
#pragma once

#include <functional>
#include <set>

#include "sandbox-glue/git/config_changes.hpp"

namespace postern::view {

struct ConfigTerms {
  // It was there before the sandbox, so its format and its checkout are not the sandbox's to
  // change.
  bool is_established = true;
  bool has_roaming_secret = false;    // in the user's other config files
  std::set<std::string> own_remotes;  // that this sandbox has added
  std::set<std::string> lifted;       // names that need not be harmless
  std::function<bool(const std::string&)> may_be_worktree;
};

struct ConfigVerdict {
  std::vector<SettingChange> shared;
  std::vector<SettingChange> held;
};

// `covered` is `host` with placeholders for its secrets, and `written` what the sandbox made of it.
// No value of `host` that differs in `covered` is changed or copied.
ConfigVerdict judge_config(const std::vector<GitSetting>& host,
                           const std::vector<GitSetting>& covered,
                           const std::vector<GitSetting>& written, const ConfigTerms& terms);

// Whether git would send a secret to whatever address a remote has.
bool has_roaming_secret(const std::vector<GitSetting>& settings);

}  // namespace postern::view

// Changes to git's config by setting, so that those of two writers can be combined.
#pragma once

#include <span>

#include "sandbox-glue/workspace/git_config.hpp"

namespace postern::view {

struct SettingChange {
  GitSetting setting;  // for its name
  std::vector<std::optional<std::string>> before;
  std::vector<std::optional<std::string>> after;
};

// In the order in which `after` has them, and then those that are gone.
std::vector<SettingChange> changes_between(const std::vector<GitSetting>& before,
                                           const std::vector<GitSetting>& after);

// The text with those settings at their new values, and all else as it was. Nothing if it can't
// be read, or if the work would be too much.
std::optional<std::string> with_changes(std::string text, std::span<const SettingChange> changes);

// `onto`, with what changed from `base` to `changed`. Nothing as above.
std::optional<std::string> carry_changes(std::string_view base, std::string_view changed,
                                         std::string_view onto);

}  // namespace postern::view

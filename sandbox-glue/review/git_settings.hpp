// A private git directory's config files, setting by setting.
#pragma once

#include "sandbox-glue/review/git_copy.hpp"
#include "sandbox-glue/secrets/cover.hpp"

namespace postern::view {

// The host's file with placeholders, and with the settings that are held for it.
Result<std::string> settings_to_show(const HeldStore& store, const CoverSecrets& cover,
                                     const Path& place);

// Gives the host what the sandbox set, if that runs nothing and the host's is as it was, and holds
// the rest. Under review it holds everything.
Result<> settle_settings(const HeldStore& store, const GitCopy& copy, const Path& place);

// The last value in the file, or nothing.
std::string git_value(const Path& file, std::string_view pattern);

}  // namespace postern::view

// The mounts of git's views. These are for `Stage::Work`.
#pragma once

#include "sandbox-glue/git/survey.hpp"

namespace postern::view {

// The directory under which the pins are buried. They hold wherever its parent is mounted.
Path ground_of_pins();

// Mounts a FUSE file system on `place`, and gives its device.
Result<UniqueFd> mount_fuse(const Path& place);

// Sends the device to the server over `link`, and needs the server from then on.
Result<> mount_git_views(const GitSurvey& survey, int link);

}  // namespace postern::view

// The parts of the view that come from the operating system.
#pragma once

#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/view/request.hpp"

namespace postern::view {

// Where the files that Postern makes appear.
inline constexpr std::string_view own_directory = "/run/postern";

void mount_system(Mounts& mounts);
// /etc/hosts, /etc/resolv.conf, and /etc/passwd for an account that is not in it.
Result<> mount_name_files(Mounts& mounts, const ViewRequest& request, const Path& home);
// Puts our CA into every trust store in view, and gives the variables that name them.
Result<Environment> mount_trust(Mounts& mounts, const ViewRequest& request, const Path& home);

// The user's own, unless that is root's. Programs expect powers of root that a sandbox lacks: tar
// fails to give files away, and no nested sandbox can map that uid.
uid_t uid_inside();

}  // namespace postern::view

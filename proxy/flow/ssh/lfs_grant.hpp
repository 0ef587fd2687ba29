// The reply of `git-lfs-authenticate`, whose header lets its holder use the LFS API over HTTPS.
#pragma once

#include "proxy/flow/connection.hpp"
#include "proxy/flow/ssh/channel.hpp"

namespace postern {

// What the sandbox gets of the origin's output, which is nothing if the command fails.
Task<Verdict<std::string>> receive_lfs_grant(SshChannel& origin, LiveSession& live,
                                             const CredentialScope& credential, Flow& flow);

}  // namespace postern

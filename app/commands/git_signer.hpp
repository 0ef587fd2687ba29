// Postern as git's `gpg.ssh.program`, which git calls as it would `ssh-keygen -Y`.
#pragma once

#include <span>

namespace postern {

// `arguments` are main's. Whatever is not for the sandbox's signing key goes to ssh-keygen.
int run_git_signer(std::span<char*> arguments);

}  // namespace postern

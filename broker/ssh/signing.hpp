// What the broker does with a session's SSH keys. It signs only what it has parsed itself.
#pragma once

#include "broker/lease_table.hpp"
#include "proxy/ipc/ssh_messages.hpp"

namespace postern {

Task<Result<SshKeys>> list_ssh_keys(LeaseTable& leases, ListSshKeys message);
Task<Result<SshSignature>> sign_ssh_login(LeaseTable& leases, SignSshLogin message);

Task<Result<SshPublicKeys>> show_git_signing_key(LeaseTable& leases, ShowGitSigningKey message);
Task<Result<GitSignature>> sign_git_object(LeaseTable& leases, SignGitObject message);

}  // namespace postern

// The only two things that an SSH key signs for a sandbox: a login, and a git object.
#pragma once

#include <string_view>

#include "proxy/core/result.hpp"

namespace postern {

// Both hold views into what was parsed.

struct SshLoginRequest {
  std::string_view user;
  std::string_view algorithm;
  std::string_view key;  // in SSH's wire form
};
// What a client signs for `publickey` (RFC 4252, 7), with nothing after it.
Result<SshLoginRequest> parse_ssh_login_request(std::string_view data);

struct UnsignedGitObject {
  std::string_view kind;     // `commit` or `tag`
  std::string_view subject;  // the id of the commit's tree, or of what is tagged
};
// A commit or a tag as git hands it to a signing program. An error repeats none of it.
Result<UnsignedGitObject> parse_unsigned_git_object(std::string_view payload);

}  // namespace postern

// Has git inside sign through Postern, or not at all: the user's own keys are outside.
#pragma once

#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/workspace/git_config.hpp"

namespace postern::view {

// As `user.signingKey`, it stands for the key of `sandbox.sign`.
inline constexpr std::string_view signing_key_name = "postern";

// Settings that the sandbox's system-wide config includes.
Path git_signing_file();

struct GitSigning {
  Environment environment;
  std::vector<std::string> warnings;
};

// `public_key` is `TYPE BASE64`, or empty if the sandbox has no key to sign with.
GitSigning mount_git_signing(Mounts& mounts, const std::string& public_key,
                             const std::vector<GitSetting>& global,
                             const std::vector<Path>& repositories);

}  // namespace postern::view

// Logs in to an SSH server with a key that only the broker can use.
#pragma once

#include "proxy/core/reason.hpp"
#include "proxy/flow/ssh/link.hpp"

namespace postern {

// Keys, data and signatures are base64 of SSH's wire form.
struct LoginToSign {
  std::string key;
  std::string data;
  std::uint32_t flags;  // of the agent protocol
};
using LoginSigner = std::function<Task<Verdict<std::string>>(LoginToSign)>;

// Only a key that the server says it would take is signed with. False if it takes none.
Task<Verdict<bool>> log_in_by_key(SshLink& link, std::vector<std::string> keys,
                                  const LoginSigner& sign);

}  // namespace postern

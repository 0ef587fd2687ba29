// OpenSSH's known_hosts files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proxy/core/names/destination.hpp"

namespace postern {

inline constexpr std::uint16_t usual_ssh_port = 22;

// Each key is base64 of SSH's wire form.
struct KnownHostKeys {
  std::vector<std::string> trusted;  // none of them is revoked
  std::vector<std::string> revoked;  // those that would be trusted otherwise
};

// As OpenSSH does, it skips lines that it can't read, and takes the keys of the bare name for a
// port that has none of its own. Certificate authorities count for nothing.
KnownHostKeys find_host_keys(std::string_view known_hosts, const Destination& destination);

// Whether the line gives some host a key.
bool is_known_hosts_line(std::string_view line);

// `ssh-ed25519`, from the key's own bytes. Empty if those are no key.
std::string type_of_ssh_key(std::string_view base64);
// `SHA256:...`, as `ssh-keygen -l` prints it.
std::string fingerprint_of_ssh_key(std::string_view base64);

}  // namespace postern

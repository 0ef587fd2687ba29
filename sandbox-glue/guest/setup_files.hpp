// The files in /run/postern, from which the guest's programs learn of the proxy.
#pragma once

#include "sandbox-glue/guest/host_link.hpp"

namespace postern::guest {

// Writes `ca.pem`, `bundle.pem`, `env`, `env.list` and the credentials' files, and gives the text
// of `env`.
Result<std::string> write_setup_files(const HostLink& host, bool with_proxy_variables);
// Whether those files were last written with them.
bool has_proxy_variables();

// Mounts over /etc/resolv.conf if it can, which leaves the image as it is.
Result<> use_own_resolver();

}  // namespace postern::guest

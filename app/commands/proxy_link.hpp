// How a command inside a sandbox reaches the proxy.
#pragma once

#include <optional>

#include "proxy/core/result.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

struct ProxyLink {
  UniqueFd socket;  // blocking
  Secret login;
};

// What the proxy variables name, or else the listener of `run`.
std::optional<std::string> usual_proxy();
// `where` is an http:// URL or a Unix socket.
Result<ProxyLink> dial_proxy_listener(const std::string& where);

}  // namespace postern

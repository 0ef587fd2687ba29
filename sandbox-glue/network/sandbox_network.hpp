// The network of `postern run`: a new namespace with `lo` alone, and the sockets that lead out.
#pragma once

#include <optional>

#include "sandbox-glue/network/capture.hpp"
#include "sandbox-glue/network/namespace_job.hpp"

namespace postern {

inline constexpr std::string_view sandbox_proxy_url = "http://127.0.0.1:1022";
inline constexpr std::string_view sandbox_resolver_address = "127.0.0.1";

struct SandboxNetwork {
  // It owns the network namespace. The sandbox lives in a child of it, so has no power over that.
  UniqueFd user_namespace;
  UniqueFd network_namespace;
  UniqueFd proxy;
  UniqueFd diagnostics;  // NETLINK_SOCK_DIAG
  UniqueFd refusals;     // these two are of `watch_refusals`
  UniqueFd ipv6_refusals;
  std::optional<CaptureSockets> capture;
  std::string capture_failure;  // why there is none, if it was wanted
};

// Whether Postern listens on this port of the sandbox's loopback.
bool is_taken_in_sandbox(std::uint16_t port);

// In two steps, so that the caller can do other work meanwhile.
Result<std::unique_ptr<NamespaceJob>> start_sandbox_network(bool capture);
Result<SandboxNetwork> finish_sandbox_network(NamespaceJob& job);

}  // namespace postern

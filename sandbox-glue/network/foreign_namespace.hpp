// Capture in a network namespace that holds a container, or a virtual machine's tap.
#pragma once

#include <filesystem>

#include "proxy/io/task.hpp"
#include "sandbox-glue/network/tap.hpp"

namespace postern {

struct NewNamespace {
  UniqueFd network;  // it lasts only as long as this, until it has a name
  std::string identity;
  std::string mark;  // which no other ever has, on any kernel
};

// These are `ip netns add` and `ip netns delete`, which need root.
Task<Result<NewNamespace>> make_network_namespace();
Result<> name_network_namespace(const NewNamespace& made, const std::filesystem::path& path);
void remove_named_namespace(const std::filesystem::path& path);
// Also removes what is left if naming or removing that namespace was cut short.
Task<Result<>> remove_namespace_if_same(std::filesystem::path path, std::string mark);

// Fails for what is no network namespace, and for Postern's own.
Result<UniqueFd> open_network_namespace(const std::filesystem::path& path);

struct ForeignCaptureRequest {
  int network_namespace;
  std::string tap;  // made if it is missing; empty: capture the namespace's own processes
  std::optional<TapAddress> tap_address;
  std::string expected_identity;  // empty: any
};

struct ForeignCapture {
  std::string identity;  // tells this namespace from a later one at the same path
  TapCapture exits;      // without a tap, only its `sockets`
  UniqueFd proxy;        // at `sandbox_proxy_url`, which a guest behind a tap cannot reach
};

// Changes nothing in a namespace that has another way out, or that is captured already.
Task<Result<ForeignCapture>> capture_foreign_namespace(ForeignCaptureRequest request);

}  // namespace postern

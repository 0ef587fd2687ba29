// Why a connection, or a pod, gets nothing. docs/reference/kubernetes.md explains each.
#pragma once

#include <string>

#include "proxy/core/json.hpp"

namespace postern {

enum class PodCause {
  unknown_address,
  shared_address,
  reused_address,
  api_unreachable,
  host_network,
  pod_ending,
  no_label,
  not_a_tenant,
  policy_missing,
  policy_unreadable,
  policy_invalid,
  starting,
  session_failed,
  session_ended,
};
BOOST_DESCRIBE_ENUM(PodCause, unknown_address, shared_address, reused_address, api_unreachable,
                    host_network, pod_ending, no_label, not_a_tenant, policy_missing,
                    policy_unreadable, policy_invalid, starting, session_failed, session_ended)

inline std::string code_of(PodCause cause) {
  return boost::describe::enum_to_string(cause, "");
}

struct Hindrance {
  PodCause cause;
  std::string detail;  // for the pod's owner, and never for whoever has its address

  bool operator==(const Hindrance&) const = default;
};

}  // namespace postern

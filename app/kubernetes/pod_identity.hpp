// How a session says which pod it is for. Its details come back after a restart, and no API call
// can set them.
#pragma once

#include "app/sessions/session_request.hpp"
#include "sandbox-glue/kubernetes/objects.hpp"

namespace postern {

// Without a policy.
SessionRequest session_request_for(const kubernetes::Pod& pod, const std::string& node);
// As it was when the session began, but with the policy that is in force. Nothing for the session
// of another kind of sandbox.
std::optional<kubernetes::Pod> pod_of(const SupervisedSession& session);
std::string policy_source_of(const kubernetes::Pod& pod);

}  // namespace postern

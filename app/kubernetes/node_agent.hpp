// What `serve` does on a Kubernetes node.
#pragma once

#include "app/kubernetes/pod_listener.hpp"

namespace postern {

class NodeAgent {
 public:
  // Checks the config's `kubernetes`, and listens. The API server need not be there.
  static Result<std::unique_ptr<NodeAgent>> open(Sessions& sessions, const StateDirectory& state);
  NodeAgent(Sessions& sessions, kubernetes::ApiAccess access, std::string node, EndedPods ended);

  // Once the stored sessions are open.
  void start();
  // Closes the listener. The sessions of pods that go are still ended.
  void stop_listening();
  // Finishes when the tokens of the pods that have gone are revoked.
  Task<> settled();

  const Endpoint& endpoint() const { return endpoint_; }
  const NodeStatus& status() const { return status_; }

 private:
  Sessions& sessions_;
  kubernetes::ApiClient client_;
  std::string node_;
  EndedPods ended_;  // these two until `start`
  UniqueFd socket_;
  Endpoint endpoint_;
  NodeStatus status_;
  TurnAwayLog log_{sessions_.proxy, status_};
  std::optional<PodSessions> pods_;
  std::optional<PodListener> listener_;
};

}  // namespace postern

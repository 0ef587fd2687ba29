// What `serve` does on a Kubernetes node.
#pragma once

#include "app/kubernetes/node_status.hpp"
#include "app/sessions/sessions.hpp"

namespace postern {

class NodeAgent {
 public:
  // Checks the config's `kubernetes`, and listens. The API server need not be there.
  static Result<std::unique_ptr<NodeAgent>> open(Sessions& sessions, const StateDirectory& state);
  ~NodeAgent();

  // Once the stored sessions are open.
  void start();
  // Closes the listener. The sessions of pods that go are still ended.
  void stop_listening();
  // Finishes when the tokens of the pods that have gone are revoked.
  Task<> settled();

  const Endpoint& endpoint() const;
  const NodeStatus& status() const;

 private:
  struct State;
  explicit NodeAgent(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace postern

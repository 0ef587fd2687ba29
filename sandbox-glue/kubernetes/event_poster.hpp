// Posts Events about pods, for `kubectl describe pod`. Only each pod's latest waits to be sent.
#pragma once

#include <deque>

#include "sandbox-glue/kubernetes/api_client.hpp"
#include "sandbox-glue/kubernetes/objects.hpp"

namespace postern::kubernetes {

struct PodEvent {
  bool warning;
  std::string reason;  // `PolicyInvalid`
  std::string message;
};

class EventPoster {
 public:
  // `refused` hears of the first refusal after each success.
  EventPoster(ApiClient& client, std::string node, std::function<void(const Error&)> refused);

  void post(const Pod& pod, const PodEvent& event);
  void forget(const std::string& pod_uid);

 private:
  struct Letter {
    std::string pod_uid;
    std::string target;
    std::string body;
  };
  Task<> send_all();
  // False if it is worth another try.
  Task<bool> send(Letter letter);

  ApiClient& client_;
  std::string node_;
  std::function<void(const Error&)> refused_;
  bool being_refused_ = false;
  std::deque<Letter> unsent_;
  Signal posted_;
  Jobs sender_;
};

}  // namespace postern::kubernetes

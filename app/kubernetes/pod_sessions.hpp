// Keeps one session for each pod, in step with the cluster.
//
// A session lasts as long as its pod, since the pod holds its placeholders and must not get a new
// budget. While something hinders the pod, the session has a policy that allows nothing.
#pragma once

#include "app/kubernetes/cluster_view.hpp"
#include "app/kubernetes/ended_pods.hpp"
#include "app/kubernetes/node_status.hpp"
#include "app/sessions/sessions.hpp"
#include "proxy/ipc/shared_listener_messages.hpp"
#include "sandbox-glue/kubernetes/event_poster.hpp"

namespace postern {

// A connection that gets nothing, with the pod that has its address if there is just one.
struct TurnedAway {
  IpAddress source;
  PodCause cause;
  std::string tenant;
  std::string pod;

  auto operator<=>(const TurnedAway&) const = default;
};

class PodSessions {
 public:
  // Takes over the stored sessions of pods, which must have been resumed.
  PodSessions(Sessions& sessions, kubernetes::ApiClient& client, std::string node, EndedPods ended,
              NodeStatus& status);

  // Goes by the latest word of the API server, even where the sessions have yet to follow.
  std::expected<AdoptClient, TurnedAway> identify(const IpAddress& source,
                                                  Clock::time_point connected_at) const;
  // Finishes when `identify` may have a new answer.
  Task<> changed();
  // Finishes when the tokens of the pods that have gone are revoked.
  Task<> settled() { return endings_.join(); }

 private:
  using Pod = kubernetes::Pod;
  struct PolicyVersion {
    std::string source;
    std::string digest;
    bool operator==(const PolicyVersion&) const = default;
  };
  struct Tracked {
    std::string session_id;  // empty if it has none
    std::vector<IpAddress> addresses;
    std::optional<PolicyVersion> in_force;
    std::optional<PolicyVersion> failed;
    Clock::time_point retry_at;
    std::optional<Hindrance> hindrance;
  };

  ClusterView::Pods take_over_sessions();
  std::expected<std::string, PodCause> session_of(const Pod& pod) const;

  void cluster_changed();
  void hear(std::string_view event, const json::object& data);
  void report_contact();
  void end_departed();
  Task<> end_session(std::string id);

  Task<> keep_in_step();
  Task<> work_arrived();
  Task<> bring_in_step(Pod pod);
  Task<> apply(Pod pod, std::shared_ptr<Tracked> tracked, kubernetes::ConfigMap map);
  Task<Result<std::string>> open_session(Pod pod, OwnPolicy policy);
  Task<> hinder(Pod pod, std::shared_ptr<Tracked> tracked, Hindrance hindrance);

  Sessions& sessions_;
  std::string node_;
  EndedPods ended_;
  NodeStatus& status_;
  kubernetes::EventPoster events_;
  // By uid. Shared, since a pod may go while its session is being changed.
  std::map<std::string, std::shared_ptr<Tracked>> tracked_;
  ClusterView cluster_;
  bool outage_reported_ = false;
  bool has_work_ = false;
  Signal work_;
  Signal changed_;
  SessionEvents::Subscription subscription_;
  Jobs endings_;
  Jobs upkeep_;
};

}  // namespace postern

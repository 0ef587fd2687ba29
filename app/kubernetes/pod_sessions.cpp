#include "app/kubernetes/pod_sessions.hpp"

#include "app/kubernetes/pod_identity.hpp"
#include "app/output/output.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// What a policy lacked, such as a tenant's credential or a source's file, may appear unannounced.
constexpr std::chrono::seconds pod_retry_time{30};
// After a power cut the API server has the policy, and a sync for each pod would slow every edit.
constexpr auto pod_policy_durability = Durability::process;

// `PolicyInvalid` for `policy_invalid`.
std::string event_reason_of(PodCause cause) {
  const std::string code = code_of(cause);
  std::string reason;
  for (const auto word : split(code, '_')) {
    reason.append(to_upper(word.substr(0, 1))).append(word.substr(1));
  }
  return reason;
}

// Whether it only says that the ConfigMap's content is not known right now.
bool leaves_policy_open(PodCause cause) {
  return cause == PodCause::starting || cause == PodCause::policy_unreadable;
}

}  // namespace

PodSessions::PodSessions(Sessions& sessions, kubernetes::ApiClient& client, std::string node,
                         EndedPods ended, NodeStatus& status)
    : sessions_(sessions),
      node_(std::move(node)),
      ended_(std::move(ended)),
      status_(status),
      events_(client, node_,
              [](const Error& error) { warn("an Event was not posted: " + error.message); }),
      cluster_(client, sessions.provisions.config, node_, take_over_sessions(),
               [this] { cluster_changed(); }),
      subscription_(
          sessions.table.events(),
          [this](std::string_view event, const json::object& data) { hear(event, data); }) {
  upkeep_.spawn(keep_in_step());
}

ClusterView::Pods PodSessions::take_over_sessions() {
  ClusterView::Pods pods;
  for (const auto& [id, session] : sessions_.table.open()) {
    const auto pod = pod_of(session);
    if (!pod) continue;
    Tracked tracked{.session_id = id, .addresses = pod->addresses};
    if (!pod->policy.empty()) {
      const PolicyText& written = session.own_policy->written;
      tracked.in_force = PolicyVersion{written.source, sha256(written.text)};
    }
    tracked_[pod->uid] = std::make_shared<Tracked>(std::move(tracked));
    pods[pod->uid] = *pod;
  }
  return pods;
}

std::expected<AdoptClient, TurnedAway> PodSessions::identify(const IpAddress& source,
                                                             Clock::time_point connected_at) const {
  const auto found = cluster_.pod_at(source, connected_at);
  if (!found) return std::unexpected(TurnedAway{source, found.error()});
  const Pod& pod = **found;
  auto id = session_of(pod);
  if (!id) return std::unexpected(TurnedAway{source, id.error(), pod.tenant, pod.name});
  AdoptClient client{std::move(*id), source};
  if (sessions_.provisions.config.kubernetes->require_uid || !cluster_.vouches_for_addresses()) {
    client.password = SecretInTransit{Secret(pod.uid)};
  }
  return client;
}

std::expected<std::string, PodCause> PodSessions::session_of(const Pod& pod) const {
  if (ended_.contains(pod.uid)) return std::unexpected(PodCause::session_ended);
  if (!cluster_.has_listed() && pod.policy.empty()) {
    return std::unexpected(PodCause::api_unreachable);
  }
  const auto map = cluster_.policy_of(pod);
  if (!map && !leaves_policy_open(map.error().cause)) return std::unexpected(map.error().cause);
  const auto found = tracked_.find(pod.uid);
  if (found == tracked_.end()) return std::unexpected(PodCause::starting);
  const Tracked& tracked = *found->second;
  const std::string source = policy_source_of(pod);
  if (tracked.in_force && tracked.in_force->source == source) return tracked.session_id;
  if (!map) return std::unexpected(map.error().cause);
  const PolicyVersion wanted{source, (*map)->policy_digest};
  const bool has_failed = tracked.failed == wanted && tracked.hindrance;
  return std::unexpected(has_failed ? tracked.hindrance->cause : PodCause::starting);
}

Task<> PodSessions::changed() {
  co_await changed_;
}

void PodSessions::cluster_changed() {
  report_contact();
  end_departed();
  has_work_ = true;
  work_.notify();
  changed_.notify();
}

void PodSessions::hear(std::string_view event, const json::object& data) {
  if (event == "config_reloaded") {
    for (auto& [uid, tracked] : tracked_) tracked->failed.reset();
    cluster_.follow_policies();
    cluster_changed();
  }
  if (event != "session_ended" || data.at("cause") == "daemon_stopped") return;
  for (auto& [uid, tracked] : tracked_) {
    if (data.at("session_id") != json::string_view(tracked->session_id)) continue;
    tracked->session_id.clear();
    tracked->in_force.reset();
    if (const auto stored = ended_.add(uid); !stored) {
      warn("a restart would give a pod a second session: " + stored.error().message);
    }
    has_work_ = true;
    work_.notify();
  }
}

void PodSessions::report_contact() {
  const auto& watch = cluster_.pod_watch();
  if (watch.failure() && !outage_reported_) {
    warn(fmt::format("the API server does not give this node's pods: {}; new pods get nothing",
                     watch.failure()->message));
  } else if (watch.is_current() && (outage_reported_ || status_.lists == 0)) {
    log_line("watching the pods of the node " + printable(node_));
  }
  outage_reported_ = watch.failure().has_value();
  status_.watching = watch.is_current();
  status_.lists = watch.lists();
  status_.unwatched_policies = cluster_.unwatched_policies();
}

// Not from the queue of other changes, which may be long.
void PodSessions::end_departed() {
  if (!cluster_.has_listed()) return;
  const auto& pods = cluster_.pods();
  ended_.forget_if([&](const std::string& uid) { return !pods.contains(uid); });
  std::erase_if(tracked_, [&](const auto& entry) {
    const auto& [uid, tracked] = entry;
    const auto pod = pods.find(uid);
    if (pod != pods.end() && !pod->second.deleting && !pod->second.finished) return false;
    events_.forget(uid);
    if (!tracked->session_id.empty()) endings_.spawn(end_session(tracked->session_id));
    return true;
  });
}

Task<> PodSessions::end_session(std::string id) {
  const bool was_open = sessions_.table.find(id) != nullptr && !sessions_.table.is_closing();
  const auto ended = co_await sessions_.ending.end(std::move(id), EndCause::sandbox_gone);
  if (!ended && was_open) warn("the session of a pod that is gone: " + ended.error().message);
}

Task<> PodSessions::work_arrived() {
  while (!has_work_) co_await work_;
}

Task<> PodSessions::keep_in_step() {
  while (true) {
    co_await within(pod_retry_time, work_arrived());
    has_work_ = false;
    if (!cluster_.has_listed()) continue;
    end_departed();
    std::vector<std::string> uids;
    uids.reserve(cluster_.pods().size());
    for (const auto& [uid, pod] : cluster_.pods()) uids.push_back(uid);
    for (const std::string& uid : uids) {
      if (sessions_.table.is_closing()) co_return;
      const auto pod = cluster_.pods().find(uid);
      if (pod != cluster_.pods().end()) co_await bring_in_step(pod->second);
    }
    status_.ready = true;
    status_.hindered_pods.clear();
    for (const auto& [uid, tracked] : tracked_) {
      if (tracked->hindrance) ++status_.hindered_pods[code_of(tracked->hindrance->cause)];
    }
  }
}

Task<> PodSessions::bring_in_step(Pod pod) {
  if (pod.deleting || pod.finished) co_return;
  if (pod.policy.empty() && !tracked_.contains(pod.uid)) co_return;
  auto& slot = tracked_[pod.uid];
  if (!slot) slot = std::make_shared<Tracked>();
  const std::shared_ptr<Tracked> tracked = slot;
  // Whoever has its old address now may have connected already.
  if (std::exchange(tracked->addresses, pod.addresses) != pod.addresses &&
      !tracked->session_id.empty()) {
    sessions_.proxy.of(tracked->session_id).notify(DropClients{tracked->session_id});
  }

  auto map = cluster_.policy_of(pod);
  if (ended_.contains(pod.uid)) {
    map = std::unexpected(Hindrance{PodCause::session_ended, "its session was ended"});
  }
  const std::string source = policy_source_of(pod);
  if (!map) {
    const PodCause cause = map.error().cause;
    const bool keeps_policy = tracked->in_force && tracked->in_force->source == source;
    if (cause == PodCause::starting || (leaves_policy_open(cause) && keeps_policy)) co_return;
    tracked->failed.reset();
    co_await hinder(std::move(pod), tracked, std::move(map.error()));
    co_return;
  }
  const PolicyVersion wanted{source, (*map)->policy_digest};
  if (tracked->in_force == wanted || pod.addresses.empty()) co_return;
  if (tracked->failed == wanted && Clock::now() < tracked->retry_at) co_return;
  co_await apply(std::move(pod), tracked, **map);
  co_await next_turn();  // a policy that fails has waited for nothing
}

Task<> PodSessions::apply(Pod pod, std::shared_ptr<Tracked> tracked, kubernetes::ConfigMap map) {
  const PolicyText text{*map.policy, policy_source_of(pod)};
  const PolicyVersion version{text.source, map.policy_digest};
  const bool is_news = !tracked->session_id.empty() || tracked->hindrance;
  auto policy = co_await sessions_.policies.read(text, pod.tenant);
  Result<> applied;
  if (!policy) {
    applied = pass(policy);
  } else if (tracked->session_id.empty()) {
    auto id = co_await open_session(pod, *policy);
    if (id) tracked->session_id = std::move(*id);
    if (!id) applied = pass(id);
    // If the pod has gone meanwhile, the next round ends the session.
    tracked_[pod.uid] = tracked;
  } else {
    auto number =
        co_await sessions_.policies.update(tracked->session_id, *policy, pod_policy_durability);
    if (!number) applied = pass(number);
  }
  if (sessions_.table.is_closing() || ended_.contains(pod.uid) || !tracked_.contains(pod.uid))
    co_return;
  if (applied) {
    tracked->in_force = version;
    tracked->failed.reset();
    tracked->hindrance.reset();
    changed_.notify();
    if (!is_news) co_return;
    events_.post(pod, {false, "PolicyApplied",
                       fmt::format("The ConfigMap {} is in force, at resourceVersion {}.",
                                   pod.policy, map.version)});
    co_return;
  }

  tracked->failed = version;
  tracked->retry_at = Clock::now() + pod_retry_time;
  // Other failures tell of the operator's files and sources, which are not the tenant's business.
  Hindrance hindrance{PodCause::session_failed, "Postern's own log says why"};
  if (!policy) {
    hindrance = {PodCause::policy_invalid, std::move(applied.error().message)};
  } else if (tracked->hindrance != hindrance) {
    warn(fmt::format("the session of the pod {}/{} failed: {}", pod.tenant, pod.name,
                     applied.error().message));
  }
  co_await hinder(std::move(pod), tracked, std::move(hindrance));
}

Task<Result<std::string>> PodSessions::open_session(Pod pod, OwnPolicy policy) {
  SessionRequest request = session_request_for(pod, node_);
  request.policy = std::move(policy);
  // A pod that replaces one of its name.
  const auto* namesake = sessions_.table.find_by_name(request.name);
  const auto earlier = namesake != nullptr ? pod_of(*namesake) : std::nullopt;
  if (earlier && !tracked_.contains(earlier->uid)) co_await sessions_.ending.ended(namesake->id);
  auto opened = co_await sessions_.opening.open(std::move(request));
  if (!opened) co_return pass(opened);
  co_return std::move(opened->id);
}

Task<> PodSessions::hinder(Pod pod, std::shared_ptr<Tracked> tracked, Hindrance hindrance) {
  if (tracked->hindrance == hindrance) co_return;
  const bool was_hindered = std::exchange(tracked->hindrance, hindrance).has_value();
  tracked->in_force.reset();
  changed_.notify();
  if (!was_hindered && !tracked->session_id.empty()) {
    const std::string id = tracked->session_id;
    const PolicyText nothing{"unlisted: deny", code_of(hindrance.cause)};
    auto policy = co_await sessions_.policies.read(nothing, pod.tenant);
    Result<std::uint64_t> closed = fail("its policy could not be emptied");
    if (policy)
      closed = co_await sessions_.policies.update(id, std::move(*policy), pod_policy_durability);
    if (!closed && sessions_.table.find(id) != nullptr) warn(closed.error().message);
    // The update may have failed.
    sessions_.proxy.of(id).notify(DropClients{id});
  }
  const std::string detail = printable(hindrance.detail, 900);
  warn(fmt::format("the pod {}/{} gets nothing: {}", pod.tenant, pod.name, detail));
  // Postern has no rights in such a namespace.
  if (hindrance.cause == PodCause::not_a_tenant) co_return;
  events_.post(pod, {true, event_reason_of(hindrance.cause), "This pod has no network: " + detail});
}

}  // namespace postern

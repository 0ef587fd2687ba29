#include "app/kubernetes/cluster_view.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"

namespace postern {
namespace {

// The supervisor reads it once for each pod, and accepts no connection meanwhile.
constexpr std::size_t pod_policy_bytes = std::size_t{64} << 10U;

template <class... Args>
Hindrance hindered_by(PodCause cause, fmt::format_string<Args...> format, Args&&... args) {
  return {cause, fmt::format(format, std::forward<Args>(args)...)};
}

}  // namespace

ClusterView::ClusterView(kubernetes::ApiClient& client, const Config& config,
                         const std::string& node, Pods remembered, std::function<void()> changed)
    : client_(client),
      config_(config),
      remembered_(std::move(remembered)),
      changed_(std::move(changed)),
      addresses_(config.kubernetes->reuse_delay),
      pods_(client, {"/api/v1/pods", "spec.nodeName=" + node}, [this] { pods_changed(); }) {
  addresses_.update(remembered_, Clock::now());
}

void ClusterView::pods_changed() {
  addresses_.update(pods(), Clock::now());
  follow_policies();
  changed_();
}

void ClusterView::follow_policies() {
  std::set<PolicyName> named;
  for (const auto& [uid, pod] : pods_.objects()) {
    if (!check_eligible(pod)) named.emplace(pod.tenant, pod.policy);
  }
  std::erase_if(policies_, [&](const auto& entry) { return !named.contains(entry.first); });
  for (const PolicyName& name : named) {
    if (policies_.contains(name)) continue;
    kubernetes::Selection selection{
        fmt::format("/api/v1/namespaces/{}/configmaps", percent_encode(name.first)),
        "metadata.name=" + name.second};
    policies_.try_emplace(name, client_, std::move(selection), changed_);
  }
}

bool ClusterView::vouches_for_addresses() const {
  return pods_.is_current() ||
         (has_listed() && Clock::now() < pods_.last_heard() + config_.kubernetes->outage_grace);
}

std::size_t ClusterView::unwatched_policies() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      policies_, [](const auto& entry) { return entry.second.failure().has_value(); }));
}

std::expected<const kubernetes::Pod*, PodCause> ClusterView::pod_at(
    const IpAddress& address, Clock::time_point connected_at) const {
  using Doubt = kubernetes::AddressBook::Doubt;
  const auto uid = addresses_.holder(address, connected_at);
  if (uid) return &pods().at(*uid);
  if (uid.error() == Doubt::shared) return std::unexpected(PodCause::shared_address);
  if (uid.error() == Doubt::reused) return std::unexpected(PodCause::reused_address);
  return std::unexpected(pods_.is_current() ? PodCause::unknown_address
                                            : PodCause::api_unreachable);
}

std::optional<Hindrance> ClusterView::check_eligible(const kubernetes::Pod& pod) const {
  // Not only once it is gone: its address is given back before the API server hears of that.
  if (pod.deleting || pod.finished) return Hindrance{PodCause::pod_ending};
  if (pod.policy.empty()) {
    return hindered_by(PodCause::no_label, "it has no label {}", kubernetes::policy_label);
  }
  if (pod.host_network) {
    return hindered_by(PodCause::host_network,
                       "with hostNetwork its address is the node's, and identifies nobody");
  }
  const auto& tenants = config_.shared_credentials;
  if (!tenants.contains(pod.tenant) && !tenants.contains("*")) {
    return hindered_by(PodCause::not_a_tenant, "the namespace {} is not among Postern's `tenants`",
                       pod.tenant);
  }
  return std::nullopt;
}

std::expected<const kubernetes::ConfigMap*, Hindrance> ClusterView::policy_of(
    const kubernetes::Pod& pod) const {
  if (auto hindrance = check_eligible(pod)) return std::unexpected(std::move(*hindrance));
  if (addresses_.shares_an_address(pod)) {
    return std::unexpected(Hindrance{PodCause::shared_address, "another pod has its address"});
  }
  const auto watched = policies_.find({pod.tenant, pod.policy});
  if (watched == policies_.end()) return std::unexpected(Hindrance{PodCause::starting});
  const PolicyMirror& mirror = watched->second;
  if (const auto& failure = mirror.failure()) {
    return std::unexpected(hindered_by(PodCause::policy_unreadable,
                                       "the API server does not give the ConfigMap {}: {}",
                                       pod.policy, failure->message));
  }
  if (!mirror.is_current()) return std::unexpected(Hindrance{PodCause::starting});
  const auto* map = mirror.objects().empty() ? nullptr : &mirror.objects().begin()->second;
  if (map == nullptr || !map->policy) {
    return std::unexpected(hindered_by(PodCause::policy_missing,
                                       "there is no ConfigMap {} with the key {}", pod.policy,
                                       kubernetes::policy_key));
  }
  if (map->policy->size() > pod_policy_bytes) {
    return std::unexpected(hindered_by(PodCause::policy_invalid,
                                       "the policy in the ConfigMap {} is over {} KiB", pod.policy,
                                       pod_policy_bytes >> 10U));
  }
  return map;
}

}  // namespace postern

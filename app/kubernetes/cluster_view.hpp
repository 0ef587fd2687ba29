// What the API server says of this node: every pod, since any may take an address, and the
// ConfigMaps that they name. Like the kubelet, it watches each of those by name, so no other
// ConfigMap is read or kept.
#pragma once

#include "app/config/config.hpp"
#include "app/kubernetes/hindrance.hpp"
#include "sandbox-glue/kubernetes/address_book.hpp"
#include "sandbox-glue/kubernetes/mirror.hpp"

namespace postern {

class ClusterView {
 public:
  using Pods = std::map<std::string, kubernetes::Pod>;  // by uid

  // `config` may be reloaded in place. `remembered` stands in until the pods have been listed.
  ClusterView(kubernetes::ApiClient& client, const Config& config, const std::string& node,
              Pods remembered, std::function<void()> changed);

  const kubernetes::Mirror<kubernetes::Pod>& pod_watch() const { return pods_; }
  bool has_listed() const { return pods_.lists() > 0; }
  const Pods& pods() const { return has_listed() ? pods_.objects() : remembered_; }
  // False once addresses may have changed hands unseen for longer than `outage_grace`.
  bool vouches_for_addresses() const;
  // ConfigMaps whose edits would go unseen.
  std::size_t unwatched_policies() const;

  std::expected<const kubernetes::Pod*, PodCause> pod_at(const IpAddress& address,
                                                         Clock::time_point connected_at) const;
  // The map that it gives has a policy.
  std::expected<const kubernetes::ConfigMap*, Hindrance> policy_of(
      const kubernetes::Pod& pod) const;

  // Starts and stops the watches of ConfigMaps. To be called when the config's tenants change.
  void follow_policies();

 private:
  using PolicyName = std::pair<std::string, std::string>;  // namespace and name
  using PolicyMirror = kubernetes::Mirror<kubernetes::ConfigMap>;

  std::optional<Hindrance> check_eligible(const kubernetes::Pod& pod) const;
  void pods_changed();

  kubernetes::ApiClient& client_;
  const Config& config_;
  Pods remembered_;
  std::function<void()> changed_;
  kubernetes::AddressBook addresses_;
  std::map<PolicyName, PolicyMirror> policies_;
  kubernetes::Mirror<kubernetes::Pod> pods_;
};

}  // namespace postern

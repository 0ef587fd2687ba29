#include "app/kubernetes/pod_identity.hpp"

#include "proxy/core/text.hpp"
#include "sandbox-glue/environment.hpp"

namespace postern {
namespace {

constexpr std::string_view config_map_prefix = "configmap/";

}  // namespace

SessionRequest session_request_for(const kubernetes::Pod& pod, const std::string& node) {
  std::vector<std::string> addresses;
  addresses.reserve(pod.addresses.size());
  for (const IpAddress& address : pod.addresses) addresses.push_back(address.to_string());
  return {.name = fmt::format("{}.{}", pod.tenant, pod.name),
          .details = {{"node", node},
                      {"pod", pod.name},
                      {pod_uid_detail, pod.uid},
                      {"pod_addresses", join(addresses, ",")}},
          .labels = {{"k8s.namespace.name", pod.tenant},
                     {"k8s.node.name", node},
                     {"k8s.pod.name", pod.name},
                     {"k8s.pod.uid", pod.uid}},
          .tenant = pod.tenant,
          .opens_any_address = false,
          .keeping = Keeping::until_ended};
}

std::optional<kubernetes::Pod> pod_of(const SupervisedSession& session) {
  kubernetes::Pod pod{.uid = value_of(session.details, pod_uid_detail),
                      .tenant = session.tenant,
                      .name = value_of(session.details, "pod")};
  if (pod.uid.empty()) return std::nullopt;
  const std::string addresses = value_of(session.details, "pod_addresses");
  for (const auto text : split(addresses, ',')) {
    if (const auto address = IpAddress::parse(text)) pod.addresses.push_back(*address);
  }
  if (session.own_policy && session.own_policy->written.source.starts_with(config_map_prefix)) {
    pod.policy = session.own_policy->written.source.substr(config_map_prefix.size());
  }
  return pod;
}

std::string policy_source_of(const kubernetes::Pod& pod) {
  return fmt::format("{}{}", config_map_prefix, pod.policy);
}

}  // namespace postern

// Which pod is behind an address, if that is certain.
#pragma once

#include <set>

#include "sandbox-glue/kubernetes/objects.hpp"

namespace postern::kubernetes {

class AddressBook {
 public:
  using Time = std::chrono::steady_clock::time_point;
  enum class Doubt { unknown, shared, reused };

  // A connection that is made within `reuse_delay` of a pod's giving up an address may be that
  // pod's still, so it is nobody's.
  explicit AddressBook(std::chrono::milliseconds reuse_delay) : reuse_delay_(reuse_delay) {}

  // Takes every pod of the node, by uid, whether or not it has a policy.
  void update(const std::map<std::string, Pod>& pods, Time now);
  // The pod's uid.
  std::expected<std::string, Doubt> holder(const IpAddress& address, Time connected_at) const;
  bool shares_an_address(const Pod& pod) const;

 private:
  std::chrono::milliseconds reuse_delay_;
  std::map<IpAddress, std::set<std::string>> holders_;
  std::map<IpAddress, Time> given_up_at_;
};

}  // namespace postern::kubernetes

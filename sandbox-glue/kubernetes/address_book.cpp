#include "sandbox-glue/kubernetes/address_book.hpp"

#include <algorithm>

namespace postern::kubernetes {

void AddressBook::update(const std::map<std::string, Pod>& pods, Time now) {
  std::map<IpAddress, std::set<std::string>> holders;
  for (const auto& [uid, pod] : pods) {
    if (pod.finished) continue;
    for (const IpAddress& address : pod.addresses) holders[address].insert(uid);
  }
  // Kept for longer than any connection waits.
  const Time forgotten = now - reuse_delay_ - std::chrono::minutes(2);
  std::erase_if(given_up_at_, [&](const auto& entry) { return entry.second < forgotten; });
  for (const auto& [address, earlier] : holders_) {
    const auto kept = holders.find(address);
    if (kept == holders.end() || !std::ranges::includes(kept->second, earlier)) {
      given_up_at_.insert_or_assign(address, now);
    }
  }
  holders_ = std::move(holders);
}

std::expected<std::string, AddressBook::Doubt> AddressBook::holder(const IpAddress& address,
                                                                   Time connected_at) const {
  const auto found = holders_.find(address);
  if (found != holders_.end() && found->second.size() > 1) return std::unexpected(Doubt::shared);
  const auto given_up = given_up_at_.find(address);
  if (given_up != given_up_at_.end() && connected_at < given_up->second + reuse_delay_) {
    return std::unexpected(Doubt::reused);
  }
  if (found == holders_.end()) return std::unexpected(Doubt::unknown);
  return *found->second.begin();
}

bool AddressBook::shares_an_address(const Pod& pod) const {
  return std::ranges::any_of(pod.addresses, [this](const IpAddress& address) {
    const auto found = holders_.find(address);
    return found != holders_.end() && found->second.size() > 1;
  });
}

}  // namespace postern::kubernetes

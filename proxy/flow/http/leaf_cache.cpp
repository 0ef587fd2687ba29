#include "proxy/flow/http/leaf_cache.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/ipc/lease_messages.hpp"

namespace postern {

ServerTls& LeafCache::tls() {
  if (!tls_) tls_.emplace();
  return *tls_;
}

std::shared_ptr<const CertificateChain> LeafCache::find(const Host& host) {
  const auto cached = by_host_.find(host);
  const auto now = wall_now();
  // After the clock has been set back, a leaf may not be valid yet.
  if (cached == by_host_.end() || now < cached->second->cached_at ||
      now >= cached->second->renew_at) {
    return nullptr;
  }
  entries_.splice(entries_.end(), entries_, cached->second);
  return cached->second->chain;
}

Task<LeafCache::Chain> LeafCache::leaf_for(Host host) {
  if (auto cached = find(host)) co_return cached;
  Order order(std::move(host));
  const auto [queue, is_new] = orders_.try_emplace(Holdings::current());
  queue->second.push_back(order);
  if (is_new) {
    const Holdings::Scope nobody(nullptr);
    filling_.spawn(fill_orders_of(queue->first));
  }
  co_await within(limits::handshake_time, order.wait());
  if (!order.chain) co_return fail("the broker did not answer");
  co_return std::move(*order.chain);
}

Task<> LeafCache::Order::wait() {
  while (!chain) co_await filled;
}

// An order whose client leaves takes itself out of the queue.
Task<> LeafCache::fill_orders_of(const Holdings* session) {
  auto& queue = orders_.at(session);
  while (!queue.empty()) {
    const Host host = queue.front().host;
    Chain chain = find(host);
    if (*chain == nullptr) chain = co_await issue(host);
    for (; !queue.empty() && queue.front().host == host; queue.pop_front()) {
      queue.front().chain = chain;
      queue.front().filled.notify();
    }
  }
  orders_.erase(session);
}

Task<LeafCache::Chain> LeafCache::issue(Host host) {
  if (public_key_pem_.empty()) public_key_pem_ = tls().public_key_pem();
  const IssueLeaf request{host, public_key_pem_};
  auto leaf = co_await broker_.call(request);
  if (!leaf) co_return pass(leaf);
  auto chain = ServerTls::parse_chain(leaf->chain_pem);
  if (chain) remember({std::move(host), *chain, wall_now(), leaf->renew_at});
  co_return chain;
}

void LeafCache::forget_all() {
  by_host_.clear();
  entries_.clear();
}

void LeafCache::remember(Entry entry) {
  auto replaced = by_host_.find(entry.host);
  if (replaced == by_host_.end() && entries_.size() == limits::cached_leaves) {
    replaced = by_host_.find(entries_.front().host);
  }
  if (replaced != by_host_.end()) {
    entries_.erase(replaced->second);
    by_host_.erase(replaced);
  }
  const auto added = entries_.insert(entries_.end(), std::move(entry));
  by_host_.emplace(added->host, added);
}

}  // namespace postern

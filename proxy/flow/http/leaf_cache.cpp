#include "proxy/flow/http/leaf_cache.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/ipc/lease_messages.hpp"

namespace postern {

ServerTls& LeafCache::tls() {
  if (!tls_) tls_.emplace();
  return *tls_;
}

Task<Result<std::shared_ptr<const CertificateChain>>> LeafCache::leaf_for(Host host) {
  const auto cached = by_host_.find(host);
  const auto now = wall_now();
  // After the clock has been set back, a leaf may not be valid yet.
  if (cached != by_host_.end() && now >= cached->second->cached_at &&
      now < cached->second->renew_at) {
    entries_.splice(entries_.end(), entries_, cached->second);
    co_return cached->second->chain;
  }
  if (public_key_pem_.empty()) public_key_pem_ = tls().public_key_pem();
  const IssueLeaf request{host, public_key_pem_};
  auto answer = co_await within(limits::handshake_time, broker_.call(request));
  if (!answer) co_return fail("the broker did not answer");
  auto& leaf = *answer;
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

#pragma once

#include <list>
#include <map>

#include "proxy/core/time.hpp"
#include "proxy/io/channel.hpp"
#include "proxy/net/tls/context.hpp"

namespace postern {

// The certificates that Postern shows to sandboxes, each issued by the broker for one host.
class LeafCache {
 public:
  explicit LeafCache(Channel& broker) : broker_(broker) {}

  Task<Result<std::shared_ptr<const CertificateChain>>> leaf_for(Host host);
  ServerTls& tls();
  void forget_all();

 private:
  struct Entry {
    Host host;
    std::shared_ptr<const CertificateChain> chain;
    WallTime cached_at;
    WallTime renew_at;
  };
  using Chain = Result<std::shared_ptr<const CertificateChain>>;
  struct Order : detail::ListHook {
    explicit Order(Host wanted) : host(std::move(wanted)) {}
    Task<> wait();

    Host host;
    std::optional<Chain> chain;
    Signal filled;
  };

  std::shared_ptr<const CertificateChain> find(const Host& host);
  Task<> fill_orders_of(const Holdings* session);
  Task<Chain> issue(Host host);
  void remember(Entry entry);

  Channel& broker_;
  std::optional<ServerTls> tls_;  // made at first use, which is off the start-up path
  std::string public_key_pem_;
  std::list<Entry> entries_;  // the least recently used first
  std::map<Host, std::list<Entry>::iterator> by_host_;
  // The broker gets one of each session's at a time, so that no flood stands before a neighbour's.
  std::map<const Holdings*, detail::HookList<Order>> orders_;
  Jobs filling_;
};

}  // namespace postern

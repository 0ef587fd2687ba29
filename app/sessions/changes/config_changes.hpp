// How the proxy, the broker and the open sessions move to a new config together, or stay with the
// old one. The proxy also follows the resolver's files.
#pragma once

#include "app/children/host_files.hpp"
#include "app/sessions/lender.hpp"

namespace postern {

class ConfigChanges {
 public:
  ConfigChanges(SessionTable& table, Provisions& provisions, PolicySender& sender,
                SessionSaver& saver, Lender& lender, const StateDirectory& state,
                ProxyWorkers& proxy, Channel& broker)
      : table_(table),
        provisions_(provisions),
        sender_(sender),
        saver_(saver),
        lender_(lender),
        state_(state),
        proxy_(proxy),
        broker_(broker) {
    following_.spawn(follow_resolver_files([this] { return configure_proxy_in_turn(); }));
  }

  // For a daemon, before the proxy is configured. The one session of `run` has its own limit.
  void bound_memory_by_default() { bounds_memory_ = true; }
  // In turn, or before there is any session.
  Task<Result<>> configure_proxy(const Config& config);
  // A failure changes nothing. The CA and the audit log stay as they were.
  Task<Result<>> reload(Config config);

 private:
  using Lendings = std::map<std::string, Lending>;  // by session

  Task<Result<>> configure_proxy_in_turn();
  Task<Result<>> reload_in_turn(Config config);
  Task<Result<Lendings>> prepare_for(const Config& config);
  Task<Result<>> follow_config(Lendings lendings);

  SessionTable& table_;
  Provisions& provisions_;
  PolicySender& sender_;
  SessionSaver& saver_;
  Lender& lender_;
  const StateDirectory& state_;
  ProxyWorkers& proxy_;
  Channel& broker_;
  std::uint64_t reloads_asked_ = 0;
  std::uint64_t latest_reload_ = 0;
  bool bounds_memory_ = false;
  Jobs following_;
};

}  // namespace postern

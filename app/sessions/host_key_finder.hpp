// Tells the proxy which keys an SSH origin may show. The files are read for each command, so a key
// that is added or revoked there counts at once.
#pragma once

#include "app/children/proxy_workers.hpp"
#include "app/sessions/session_table.hpp"
#include "app/sessions/terms.hpp"
#include "proxy/ipc/known_hosts_messages.hpp"

namespace postern {

class HostKeyFinder {
 public:
  HostKeyFinder(SessionTable& table, const Provisions& provisions, ProxyWorkers& proxy);

 private:
  Task<Result<KnownHostKeys>> find(FindHostKeys request);

  SessionTable& table_;
  const Provisions& provisions_;
  bool is_reading_ = false;
  Signal reading_ended_;
};

}  // namespace postern

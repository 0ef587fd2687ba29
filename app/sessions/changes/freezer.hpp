// Freezes and thaws sessions for the operator, and follows up the proxy's reaction to evasion.
#pragma once

#include "app/sessions/lifecycle/ending.hpp"

namespace postern {

class Freezer {
 public:
  Freezer(SessionTable& table, SessionSaver& saver, SessionEnding& ending, ProxyWorkers& proxy)
      : table_(table), saver_(saver), ending_(ending), proxy_(proxy) {
    proxy.on<EvasionSeen>([this](const EvasionSeen& seen) { react_to(seen); });
  }

  // Waits for the disk only once all are in effect. A failed session that is frozen comes back so.
  Task<Result<>> set_frozen(std::vector<std::string> ids, bool frozen, std::string by);

 private:
  Task<Result<>> send_frozen(std::string id, bool frozen, std::string by);
  Task<> freeze_everywhere(std::string id);
  void react_to(const EvasionSeen& seen);

  SessionTable& table_;
  SessionSaver& saver_;
  SessionEnding& ending_;
  ProxyWorkers& proxy_;
  Jobs jobs_;
};

}  // namespace postern

// Changes the labels and the deadline of an open session.
#pragma once

#include "app/sessions/lifecycle/ending.hpp"

namespace postern {

class Amendments {
 public:
  Amendments(SessionTable& table, SessionSaver& saver, SessionEnding& ending, ProxyWorkers& proxy)
      : table_(table), saver_(saver), ending_(ending), proxy_(proxy) {}

  // A change that shortens the session's life holds even if it can't be saved. Any other then
  // changes nothing.
  Task<Result<>> amend(AmendSession change);

 private:
  SessionTable& table_;
  SessionSaver& saver_;
  SessionEnding& ending_;
  ProxyWorkers& proxy_;
};

}  // namespace postern

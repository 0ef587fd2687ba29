// How a change to a session reaches the disk, even one that is full for a while. What gives is
// saved before it takes effect, and what takes away is saved after.
#pragma once

#include <set>

#include "app/sessions/session_table.hpp"
#include "app/state/session_store.hpp"

namespace postern {

class SessionSaver {
 public:
  SessionSaver(const SessionTable& table, const SessionStore& store)
      : table_(table), store_(store) {
    retrying_.spawn(save_until_saved());
  }

  // For a change that is not in effect yet, and must not be if this fails.
  Result<> save_now(const SupervisedSession& session, Durability durability);
  // For a change that is in effect. What can't be saved now is saved later, and until then the
  // session would come back frozen.
  Result<> store_change(const std::string& id, Durability durability);
  Result<> store_frozen(const std::string& id) const;
  Result<> store_failed(const FailedSession& stored) const;

  bool is_behind(const std::string& id) const { return unsaved_.contains(id); }
  void give_up_on(const std::string& id) { unsaved_.erase(id); }

 private:
  Task<> save_until_saved();

  const SessionTable& table_;
  const SessionStore& store_;
  std::set<std::string> unsaved_;
  Signal save_failed_;
  Jobs retrying_;
};

}  // namespace postern

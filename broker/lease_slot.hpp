#pragma once

#include <deque>

#include "broker/revoker.hpp"
#include "broker/sources/source.hpp"

namespace postern {

using WallClock = std::function<WallTime()>;

struct LeasedValue {
  std::string id;  // changes only when the value does
  Secret value;
  WallTime ask_again_at;
  std::string scope;
  std::optional<WallTime> expires;
  bool revocable = false;
  std::optional<WallTime> ttl_ends;
};

// What all slots share. It outlives them.
struct LeaseServices {
  LeaseJournal journal;
  WallClock now;
  Revoker revoker{journal};
};

// One credential of one session: its current value, the one fetch that all who ask wait for, and
// the revocation of every value that it has had.
class LeaseSlot {
 public:
  LeaseSlot(std::shared_ptr<Source> source, LeaseOwner owner, LeaseServices& services);

  // The slot must outlive the task.
  Task<Result<LeasedValue>> lease();
  // Has the value fetched again, unless it has been replaced already.
  void reject(std::string_view lease_id);

  // Lends no more, and revokes. Whoever waits gets `refusal`; `cause` is for the log.
  void close(std::string cause, Error refusal);
  // The same, but requests that have just been given the value get time to present it.
  void wind_down(std::string cause, Error refusal);
  // Once it is closed: finishes when nothing is left to revoke, with the first failure to do so.
  Task<Result<>> drained();

  const LeaseOwner& owner() const { return owner_; }

 private:
  bool usable() const;
  void start_fetch_if_due();
  Task<> fetch();
  Task<bool> renew();
  Task<> renew_while_idle();
  Result<> accept(HeldLease fresh);
  void plan_next_fetch();
  void note_replaced(const Fetched& old);
  WallTime replaceable_at() const;
  void retire(HeldLease lease, std::string cause);
  Task<> revoke_after_grace(HeldLease lease, std::string cause);
  Task<> grace_ended();

  std::shared_ptr<Source> source_;
  LeaseOwner owner_;
  LeaseServices& services_;

  std::optional<HeldLease> held_;
  Error failure_{"its issuer gave a value that expired before it could be used"};
  WallTime fetched_at_;
  WallTime fetch_again_at_;
  WallTime usable_until_;
  std::deque<WallTime> replaced_until_;  // how long each of the latest earlier values stays valid
  unsigned failures_ = 0;
  unsigned quick_rejections_ = 0;
  bool rejected_ = false;
  bool fetching_ = false;
  std::optional<std::string> closed_;  // the cause
  bool graceful_ = true;
  Result<> revoked_;
  Signal changed_;
  Jobs revocations_;
  Jobs fetches_;
  Jobs renewal_timer_;
};

}  // namespace postern

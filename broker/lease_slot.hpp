#pragma once

#include "broker/sources/source.hpp"
#include "proxy/net/loop.hpp"

namespace postern {

using WallClock = std::function<WallTime()>;

struct LeasedValue {
  std::string id;  // changes only when the value does
  Secret value;
  WallTime ask_again_at;
};

// One credential of one session: its current value, and the one fetch that all who ask wait for.
class LeaseSlot {
 public:
  LeaseSlot(std::shared_ptr<Source> source, Lessee lessee, WallClock now);

  // The slot must outlive the task.
  Task<Result<LeasedValue>> lease();
  // Has the value fetched again, unless it has been replaced already.
  void reject(std::string_view lease_id);
  // Forgets the value and cancels its fetch. Whoever waits gets an error.
  void close();

 private:
  Task<> fetch();
  void accept(Fetched fetched);

  std::shared_ptr<Source> source_;
  Lessee lessee_;
  WallClock now_;

  Result<LeasedValue> outcome_ = fail("it has not been fetched");
  WallTime fetched_at_;
  WallTime fetch_again_at_;
  unsigned failures_ = 0;
  unsigned quick_rejections_ = 0;
  bool rejected_ = false;
  bool fetching_ = false;
  Signal settled_;
  Jobs jobs_;
};

}  // namespace postern

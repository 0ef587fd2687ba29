#include "broker/lease_slot.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/utf8.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

// How long the proxy goes on with a value without asking, so how long a reload takes to reach it.
constexpr std::chrono::milliseconds longest_lease = 5s;
constexpr std::chrono::milliseconds first_delay = 500ms;
constexpr std::chrono::milliseconds longest_delay = 30s;
// A sandbox can draw a 401 at will, and must not run a source at will.
constexpr unsigned undelayed_rejections = 3;
constexpr std::chrono::milliseconds quick_rejection_time = 2 * longest_delay;

std::chrono::milliseconds delay_after(unsigned earlier_delays) {
  return std::min(first_delay * (1 << std::min(earlier_delays, 16U)), longest_delay);
}

Result<> check_value(std::string_view value) {
  if (value.empty()) return fail("its source gave an empty value");
  if (value.size() > limits::secret_bytes) {
    return fail("its value is longer than {} bytes", limits::secret_bytes);
  }
  while (!value.empty()) {
    const auto character = take_code_point(value);
    if (!character) return fail("its value is not UTF-8 text");
    if (*character < U' ' || *character == U'\x7f') {
      return fail("its value holds a line break or control character; it must be one line");
    }
  }
  return {};
}

}  // namespace

LeaseSlot::LeaseSlot(std::shared_ptr<Source> source, Lessee lessee, WallClock now)
    : source_(std::move(source)), lessee_(std::move(lessee)), now_(std::move(now)) {}

Task<Result<LeasedValue>> LeaseSlot::lease() {
  // A clock that was set back must not stretch a delay.
  if (!fetching_ && source_ && (now_() >= fetch_again_at_ || now_() < fetched_at_)) {
    fetching_ = true;
    jobs_.spawn(fetch());
  }
  while (fetching_) co_await settled_;
  if (outcome_) outcome_->ask_again_at = std::min(fetch_again_at_, now_() + longest_lease);
  co_return outcome_;
}

Task<> LeaseSlot::fetch() {
  auto fetched = co_await source_->fetch(lessee_);
  if (fetched) {
    if (auto usable = check_value(fetched->value.reveal()); !usable) fetched = pass(usable);
  }
  fetched_at_ = now_();
  if (fetched) {
    accept(std::move(*fetched));
  } else {
    outcome_ = pass(fetched);
    fetch_again_at_ = fetched_at_ + delay_after(failures_++);
  }
  fetching_ = false;
  settled_.notify();
}

void LeaseSlot::accept(Fetched fetched) {
  if (!outcome_ || !outcome_->value.equals(fetched.value.reveal())) {
    outcome_ = LeasedValue{random_id(12), std::move(fetched.value)};
  }
  fetch_again_at_ = fetched.fresh_for ? fetched_at_ + *fetched.fresh_for : WallTime::max();
  failures_ = 0;
  rejected_ = false;
}

void LeaseSlot::reject(std::string_view lease_id) {
  if (fetching_ || rejected_ || !outcome_ || outcome_->id != lease_id) return;
  rejected_ = true;
  quick_rejections_ = now_() - fetched_at_ < quick_rejection_time ? quick_rejections_ + 1 : 1;
  const auto delay = quick_rejections_ > undelayed_rejections
                         ? delay_after(quick_rejections_ - undelayed_rejections - 1)
                         : 0ms;
  fetch_again_at_ = std::min(fetch_again_at_, fetched_at_ + delay);
}

void LeaseSlot::close() {
  jobs_.cancel();
  source_.reset();
  outcome_ = fail("it was withdrawn or changed while it was being fetched");
  fetching_ = false;
  settled_.notify();
}

}  // namespace postern

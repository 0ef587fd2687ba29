#include "proxy/flow/llm/token_meter.hpp"

namespace postern {

// An agent tries again and again when the provider is busy, and no model has run.
void TokenMeter::note_status(std::uint64_t status) {
  constexpr std::uint64_t overloaded = 529;
  was_turned_down_ = (status >= 400 && status < 500) || status == 503 || status == overloaded;
}

void TokenMeter::count(const ReplyEvent& event) {
  tally_.add(event);
  if (event.usage.total() > 0) charge_up_to(tally_.reported());
}

void TokenMeter::settle() {
  if (!owed_ || std::exchange(is_settled_, true)) return;
  if (tally_.is_final() || (was_turned_down_ && !tally_.has_output())) return flow_.spend({});
  charge_up_to(tally_.estimate(*owed_));
  flow_.outcome().tokens_estimated = true;
}

void TokenMeter::charge_up_to(const Tokens& tokens) {
  const Tokens before = std::exchange(charged_, larger_of_each(charged_, tokens));
  flow_.spend({charged_.in - before.in, charged_.out - before.out, charged_.cached - before.cached,
               charged_.cache_write - before.cache_write});
}

}  // namespace postern

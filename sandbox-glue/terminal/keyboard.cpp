#include "sandbox-glue/terminal/keyboard.hpp"

#include "proxy/core/text.hpp"

namespace postern {
namespace {

// After this long, an unfinished escape sequence was a key such as Esc.
constexpr std::chrono::seconds sequence_patience{2};
constexpr std::chrono::milliseconds stillness_before_key{600};
// How long a person may take to see that the question has gone.
constexpr std::chrono::seconds late_key_time{2};
constexpr std::chrono::seconds longest_late_typing{6};
constexpr std::size_t max_gathered_input = 65536;

}  // namespace

TerminalInput& TerminalInput::operator+=(const TerminalInput& more) {
  bytes += more.bytes;
  keys += more.keys;
  sequences += more.sequences;
  return *this;
}

TerminalInput InputSorter::sort(std::string_view bytes) {
  const auto now = Clock::now();
  if (now - std::exchange(last_input_, now) > sequence_patience) scanner_ = {};
  TerminalInput input{.bytes = std::string(bytes)};
  for (const char byte : bytes) {
    (scanner_.feed(byte) == SequenceScanner::Kind::plain ? input.keys : input.sequences) += byte;
  }
  return input;
}

// Ctrl-C counts even inside a sequence that never ended, since it can only refuse.
bool Keyboard::is_interrupted() const {
  return gathered_.bytes.contains(interrupt_key);
}

Task<> Keyboard::gather_until_still(Clock::duration stillness) {
  while (!is_interrupted()) {
    const auto more = co_await within(stillness, next_input());
    if (!more) break;
    if (!trim(more->keys).empty() || more->keys.contains(' ')) last_key_ = Clock::now();
    if (gathered_.bytes.size() <= max_gathered_input || more->bytes.contains(interrupt_key)) {
      gathered_ += *more;
    }
  }
}

Task<bool> Keyboard::settle() {
  offered_ = false;
  gathered_ = {};
  co_await gather_until_still(stillness_before_key);
  if (is_interrupted()) co_return false;
  if (!gathered_.keys.empty()) last_typing_ = last_key_;
  pass_on(std::exchange(gathered_, {}).bytes);
  offered_ = true;
  co_return true;
}

Task<char> Keyboard::next_key(std::string keys, Clock::duration stillness) {
  while (true) {
    gathered_ = co_await next_input();
    last_key_ = Clock::now();
    co_await gather_until_still(stillness);
    const auto key = gathered_.keys.substr(0, gathered_.keys.find_last_not_of("\r\n") + 1);
    if (gathered_.sequences.empty() && key.size() == 1 && keys.contains(to_lower(key[0]))) {
      gathered_ = {};
      co_return to_lower(key[0]);
    }
    if (!gathered_.keys.empty()) co_await gather_until_still(stillness_before_key);
    if (is_interrupted()) co_return interrupt_key;
    const auto other = std::exchange(gathered_, {});
    pass_on(other.sequences);
    // Enter may come late after a key.
    if (other.keys.find_first_not_of("\r\n") == std::string::npos) continue;
    last_typing_ = last_key_;
    co_return typing;
  }
}

Task<> Keyboard::gather_late_keys() {
  co_await within(late_key_time, gather_until_still(longest_late_typing));
  const auto quiet = Clock::now() - last_key_;
  if (quiet < stillness_before_key) co_await gather_until_still(stillness_before_key);
}

Task<bool> Keyboard::drop_late_keys() {
  // Until the keys are on offer, none is meant for the question.
  if (offered_) co_await within(longest_late_typing, gather_late_keys());
  if (is_interrupted()) co_return false;
  const auto late = std::exchange(gathered_, {});
  pass_on(offered_ ? late.sequences : late.bytes);
  co_return true;
}

}  // namespace postern

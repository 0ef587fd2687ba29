#include "proxy/session/password_guesses.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"

namespace postern {

Verdict<> PasswordGuesses::check(const std::string& source, Clock::time_point now) const {
  const auto found = forgiven_at_.find(source);
  const auto forgiven_at = found != forgiven_at_.end() ? found->second : others_forgiven_at_;
  if (forgiven_at <= now + (limits::wrong_passwords - 1) * limits::wrong_password_time) return {};
  return refuse(Reason::limit_exceeded,
                "too many wrong passwords came from this address; wait {} s",
                limits::wrong_password_time.count());
}

void PasswordGuesses::count_wrong(const std::string& source, Clock::time_point now) {
  std::erase_if(forgiven_at_, [now](const auto& entry) { return entry.second <= now; });
  const bool fits =
      forgiven_at_.size() < limits::guessing_addresses || forgiven_at_.contains(source);
  Clock::time_point& forgiven_at = fits ? forgiven_at_[source] : others_forgiven_at_;
  forgiven_at = std::max(forgiven_at, now) + limits::wrong_password_time;
}

}  // namespace postern

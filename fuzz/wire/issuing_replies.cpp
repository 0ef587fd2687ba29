// Input: a byte that chooses the kind, then a reply's body or a challenge.
#include "proxy/wire/secrets/issuing_replies.hpp"

#include "proxy/core/limits.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const auto text = input.substr(1);
  if (input.front() == 'c') {
    Fields fields;
    fields.add("WWW-Authenticate", text);
    const auto challenge = read_bearer_challenge(fields);
    if (!challenge) return;
    ensure(challenge->realm.path.starts_with('/'), "a realm has a path");
    fields.add("WWW-Authenticate", text);
    ensure(!read_bearer_challenge(fields), "two challenges count as none");
    return;
  }
  const auto kind = input.front() == 'r' ? IssuingReply::registry : IssuingReply::lfs;
  const WallTime now{std::chrono::years(50)};
  std::size_t first = 0;
  const auto swapped = swap_tokens(kind, text, now, [&](const FoundToken& found) {
    ensure(!found.value.empty(), "a token is not empty");
    ensure(found.header.empty() || found.expires <= now + limits::issued_token_time,
           "only a refresh token lasts");
    ++first;
    return Verdict<std::string>("stand-in");
  });
  if (!swapped) return;
  std::size_t second = 0;
  const auto again = swap_tokens(kind, *swapped, now, [&](const FoundToken& found) {
    ensure(found.value == "stand-in", "no token is left");
    ++second;
    return Verdict<std::string>("stand-in");
  });
  ensure(!again || first == second, "each stands where the token stood");
}

}  // namespace postern

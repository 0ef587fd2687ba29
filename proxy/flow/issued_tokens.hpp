// Tokens that origins have issued to one session. The sandbox has a placeholder for each.
#pragma once

#include <deque>

#include "proxy/session/session.hpp"
#include "proxy/wire/secrets/issuing_replies.hpp"

namespace postern {

// What a token has from the request that it was issued for.
struct Provenance {
  std::vector<Earner> earners;            // none if that was anonymous
  WallTime lease_ends = WallTime::max();  // by their `ttl`
  bool plaintext = false;                 // they may all go without TLS

  bool operator==(const Provenance&) const = default;
};

// Where a token may go.
struct TokenTerms {
  std::vector<Rule> hosts;
  std::string header;  // its slot; empty for a refresh token, whose slot is in a form
  // Whether the sandbox had no say in it. Any other is a foreign key where a host is reserved.
  bool vouched = false;
  std::string batch_path;  // of the LFS API, if it is for that
  Provenance provenance;

  bool operator==(const TokenTerms&) const = default;
};

struct IssuedToken {
  std::string placeholder;
  Secret value;
  TokenTerms terms;
  WallTime expires;
  bool is_told = false;  // to the successor
};

// Begins each placeholder, and 32 random characters follow.
inline constexpr std::string_view issued_placeholder_mark = "postern_placeholder_issued_";

class IssuedTokens {
 public:
  // Gives the placeholder, which is the same for as long as value and terms are.
  std::string keep(std::string_view value, TokenTerms terms, WallTime expires);
  // One that a predecessor has kept.
  void adopt(IssuedToken token);
  // The token whose placeholder is in the text. Null once it has expired or been forgotten.
  std::shared_ptr<const IssuedToken> find_in(std::string_view text) const;

  void note_challenge(const Destination& registry, BearerChallenge challenge);
  struct Challenge {
    Destination registry;
    BearerChallenge asked;

    bool operator==(const Challenge&) const = default;
  };
  const std::deque<Challenge>& challenges() const { return challenges_; }

 private:
  friend class MemoryOfSession;
  void add(std::shared_ptr<IssuedToken> token);
  void remove(const std::deque<std::shared_ptr<IssuedToken>>::iterator& token);

  std::deque<std::shared_ptr<IssuedToken>> tokens_;  // the oldest first
  std::size_t bytes_ = 0;
  std::deque<Challenge> challenges_;
  bool are_challenges_told_ = false;
  TableCharge tokens_charge_;
  TableCharge challenges_charge_;
};

// Whether what `issuer` says of `other`'s keys counts: the two are of one site, or each credential
// that earned the token names both. With no such credential, any one of the session's will do.
bool speaks_for(const Session& session, const Provenance& provenance, const Destination& issuer,
                const Destination& other);

// For the header of an LFS action, which goes only to its `href` and below.
TokenTerms lfs_terms(const Session& session, const Provenance& provenance,
                     const Destination& issuer, const FoundToken& found);

// The reply of `git-lfs-authenticate`, with placeholders in its `header`. `earner` is the
// credential that logged in, and the SSH server. A reply that can't be read is refused, and must
// not be passed on. Hold no more of one than `limits::issuing_reply_bytes`.
Verdict<std::string> hide_lfs_login(IssuedTokens& tokens, const Session& session,
                                    const Earner& earner, std::string_view reply);

}  // namespace postern

#include "proxy/flow/issued_tokens.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/policy/credentials/kinship.hpp"
#include "proxy/policy/path.hpp"

namespace postern {
namespace {

constexpr std::size_t issued_random_length = 32;
constexpr std::size_t issued_entry_bytes = 512;  // besides the texts that an origin chooses

std::size_t bytes_of_token(const IssuedToken& token) {
  const TokenTerms& terms = token.terms;
  std::size_t paths = 0;
  for (const Rule& rule : terms.hosts) {
    for (const auto& path : rule.paths) paths += path.size();
  }
  return paths + token.value.reveal().size() + terms.header.size() + terms.batch_path.size() +
         (terms.hosts.size() * sizeof(Rule)) + (terms.provenance.earners.size() * sizeof(Earner));
}

}  // namespace

std::string IssuedTokens::keep(std::string_view value, TokenTerms terms, WallTime expires) {
  const auto same = std::ranges::find_if(tokens_, [&](const auto& token) {
    return token->value.reveal() == value && token->terms == terms;
  });
  std::shared_ptr<IssuedToken> token;
  if (same != tokens_.end()) {
    token = *same;
    remove(same);
    token->expires = std::max(token->expires, expires);
    token->is_told = false;
  } else {
    token = std::make_shared<IssuedToken>(
        IssuedToken{std::string(issued_placeholder_mark) + random_id(issued_random_length),
                    Secret(value), std::move(terms), expires});
  }
  add(token);
  return token->placeholder;
}

void IssuedTokens::adopt(IssuedToken token) {
  const auto same = std::ranges::find_if(
      tokens_, [&token](const auto& known) { return known->placeholder == token.placeholder; });
  if (same != tokens_.end()) {
    token.expires = std::max(token.expires, (*same)->expires);
    remove(same);
  }
  add(std::make_shared<IssuedToken>(std::move(token)));
}

void IssuedTokens::remove(const std::deque<std::shared_ptr<IssuedToken>>::iterator& token) {
  bytes_ -= bytes_of_token(**token);
  tokens_.erase(token);
}

void IssuedTokens::add(std::shared_ptr<IssuedToken> token) {
  bytes_ += bytes_of_token(*token);
  // Those that have expired go first, so that a refresh token outlasts any number of them.
  const auto now = wall_now();
  const auto is_full = [this] {
    tokens_charge_.resize(bytes_ + ((tokens_.size() + 1) * issued_entry_bytes));
    return tokens_.size() >= limits::issued_tokens || bytes_ > limits::issued_token_bytes ||
           !has_table_room(tokens_charge_.amount());
  };
  while (is_full() && !tokens_.empty()) {
    auto spare =
        std::ranges::find_if(tokens_, [now](const auto& old) { return old->expires <= now; });
    if (spare == tokens_.end()) spare = tokens_.begin();
    remove(spare);
  }
  tokens_.push_back(std::move(token));
}

std::shared_ptr<const IssuedToken> IssuedTokens::find_in(std::string_view text) const {
  const auto at = text.find(issued_placeholder_mark);
  if (at == text.npos) return nullptr;
  const auto placeholder = text.substr(at, issued_placeholder_mark.size() + issued_random_length);
  const auto found = std::find_if(tokens_.rbegin(), tokens_.rend(), [&](const auto& token) {
    return token->placeholder == placeholder;
  });
  return found != tokens_.rend() && wall_now() < (*found)->expires ? *found : nullptr;
}

void IssuedTokens::note_challenge(const Destination& registry, BearerChallenge challenge) {
  Challenge latest{registry, std::move(challenge)};
  std::erase(challenges_, latest);
  challenges_.push_back(std::move(latest));
  are_challenges_told_ = false;
  const auto is_full = [this] {
    std::size_t bytes = 0;
    for (const auto& [where, asked] : challenges_) {
      bytes += issued_entry_bytes + asked.realm.path.size() + asked.service.size();
    }
    challenges_charge_.resize(bytes);
    return challenges_.size() > limits::registry_challenges || !has_table_room(bytes);
  };
  while (is_full() && challenges_.size() > 1) challenges_.pop_front();
}

bool speaks_for(const Session& session, const Provenance& provenance, const Destination& issuer,
                const Destination& other) {
  if (is_same_site(issuer.host, other.host)) return true;
  const auto names_both = [&](const SessionCredential& credential) {
    return any_rule_names(credential.scope.hosts, issuer) &&
           any_rule_names(credential.scope.hosts, other);
  };
  const auto& credentials = *session.credentials();
  if (provenance.earners.empty()) return std::ranges::any_of(credentials, names_both);
  return std::ranges::all_of(provenance.earners, [&](const Earner& earner) {
    return std::ranges::any_of(credentials, [&](const SessionCredential& credential) {
      return credential.scope.name == earner.credential &&
             credential.standing == CredentialStanding::lent && names_both(credential);
    });
  });
}

TokenTerms lfs_terms(const Session& session, const Provenance& provenance,
                     const Destination& issuer, const FoundToken& found) {
  TokenTerms terms{.header = std::string(found.header), .provenance = provenance};
  if (!found.href) return terms;
  const Destination& target = found.href->destination;
  // To the origin it may be good for much more, such as a push.
  const auto path = exact_path_pattern(found.href->path);
  terms.hosts.push_back({.host = {target.host, false, target.port},
                         .paths = {path, path + (path.ends_with('/') ? "**" : "/**")}});
  terms.vouched = speaks_for(session, provenance, issuer, target);
  return terms;
}

Verdict<std::string> hide_lfs_login(IssuedTokens& tokens, const Session& session,
                                    const Earner& earner, std::string_view reply) {
  const Provenance provenance{{earner}};
  std::size_t count = 0;
  const auto swap = [&](const FoundToken& found) -> Verdict<std::string> {
    if (++count > limits::request_tokens) {
      return refuse(Reason::origin_failed, "the reply has more than {} tokens",
                    limits::request_tokens);
    }
    TokenTerms terms = lfs_terms(session, provenance, earner.issuer, found);
    if (found.href) {
      const std::string& base = found.href->path;
      terms.batch_path = base + (base.ends_with('/') ? "" : "/") + "objects/batch";
    }
    return tokens.keep(found.value, std::move(terms), found.expires);
  };
  return swap_tokens(IssuingReply::lfs, reply, wall_now(), swap);
}

}  // namespace postern

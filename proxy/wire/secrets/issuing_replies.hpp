// The replies in which a container registry and a Git LFS server hand out tokens.
#pragma once

#include <functional>

#include "proxy/core/names/destination.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/core/time.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// An absolute http or https URL.
struct Link {
  Destination destination;
  bool tls;
  std::string path;
  std::string query;  // without its `?`

  static std::optional<Link> parse(std::string_view url);
  bool operator==(const Link&) const = default;
};

struct BearerChallenge {
  Link realm;
  std::string service;

  bool operator==(const BearerChallenge&) const = default;
};

// Nothing unless the fields hold exactly one, which can be read in one way only.
std::optional<BearerChallenge> read_bearer_challenge(const Fields& fields);

struct FoundToken {
  std::string_view value;    // without its scheme
  std::string_view scheme;   // of a header that has one
  std::string_view header;   // in which it is to be sent; empty for a refresh token
  std::optional<Link> href;  // of an LFS action
  WallTime expires;
};

// Gives the text that takes the place of the token's value.
using TokenSwap = std::function<Verdict<std::string>(const FoundToken&)>;

enum class IssuingReply {
  registry,  // of a token endpoint
  lfs,       // of the batch API, or of `git-lfs-authenticate`
};

// The JSON, written anew with each token swapped. Refuses with `origin_failed` a text in which a
// token could stay unseen.
Verdict<std::string> swap_tokens(IssuingReply kind, std::string_view text, WallTime now,
                                 const TokenSwap& swap);

}  // namespace postern

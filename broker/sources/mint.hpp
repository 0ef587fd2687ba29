// One attempt to get a value, and what it leaves to be undone at issuers.
#pragma once

#include <functional>
#include <vector>

#include "proxy/core/result.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/time.hpp"
#include "proxy/io/task.hpp"

namespace postern {

// The session that a value is for.
struct Lessee {
  std::string id;
  std::string name;
};

struct Mint;
// Each holds all that it needs, since its source may be gone by the time that it runs.
using Revocation = std::function<Task<Result<>>(Mint&)>;
using Renewal = std::function<Task<Result<WallTime>>(Mint&)>;  // gives the new expiry

struct Fetched {
  Secret value;
  std::optional<WallTime> expires;
  // When to fetch it again. With neither, it is kept until an origin rejects it.
  std::optional<std::chrono::milliseconds> fresh_for;
  std::string scope;       // what it may do, for people
  bool revocable = false;  // one of the mint's revocations ends it
  Renewal renew;           // empty unless the same value can be given more time
};

struct Mint {
  Lessee lessee;
  // A source adds one as soon as it has been issued something, so that a later failure leaves
  // nothing behind. They run last first.
  std::vector<Revocation> revocations;
  // What issuers were sent or gave, to be kept out of their complaints.
  std::vector<Secret> secrets;
  // Set by a failure that may pass: how long the issuer asked to be left alone, if at all.
  std::optional<std::chrono::milliseconds> retry_after;
  int depth = 0;  // how many sources are waiting for the one that is running

  // An issuer's words, made fit for the log and the sandbox.
  std::string quote(std::string text) const;
};

}  // namespace postern

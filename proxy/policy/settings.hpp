// What the operator decided, as plain values that travel from the supervisor to the proxy.
#pragma once

#include <chrono>
#include <map>

#include "proxy/core/names/synthetic_range.hpp"
#include "proxy/policy/ceiling/ceiling.hpp"
#include "proxy/policy/parent_proxy.hpp"
#include "proxy/policy/sets/rule_set.hpp"

namespace postern {

enum class Unlisted { ask, deny, learn };
enum class NoApprover { deny, hold };
enum class OnEvasion { alert, freeze, end };  // the mildest first

struct Budget {
  std::optional<std::uint64_t> upload_bytes;
  std::optional<std::uint64_t> upload_bytes_per_host;
  std::optional<std::uint64_t> requests_per_minute;
  std::optional<std::uint64_t> connections;  // open at once
  std::optional<std::uint64_t> tokens;
};

// What requests may be signed for with a credential that is a set of AWS keys.
struct AwsScope {
  std::vector<std::string> services;
  std::vector<std::string> regions;
};

enum class Login { ssh, postgres, client_certificate };

// A slot outside the headers and the query.
struct OtherSlot {
  enum class Kind { path, form, json };
  Kind kind;
  std::string name;  // `/bot{}/`, or a field of the body

  bool operator==(const OtherSlot&) const = default;
};

// Where a credential may go and where in a request it stands. The value is the broker's business.
struct CredentialScope {
  std::string name;
  std::vector<Rule> hosts;
  std::string header = "Authorization";    // the slot, unless `query` is set
  std::optional<std::string> query;        // the slot is this query parameter
  std::optional<std::string> always;       // `Bearer {}`: added for clients that send nothing
  bool plaintext = false;                  // may be injected without TLS
  bool allow_foreign = false;              // other credentials may go to its hosts
  std::vector<std::string> foreign_names;  // more header, cookie and query names that carry one
  std::optional<AwsScope> aws;             // requests are signed again, in place of a swap
  std::optional<Login> login;              // the value is for that alone, and stands in no request
  std::optional<std::string> user;         // as whom Postern logs in
  std::optional<std::string> client_certificate;  // PEM; the value is its key
  std::optional<OtherSlot> slot;                  // in place of `header`
};

struct PolicySettings {
  Unlisted unlisted = Unlisted::ask;
  std::vector<Rule> allow;
  std::vector<Rule> ask;
  std::vector<Rule> deny;
  std::vector<std::string> credentials;  // the names that are enabled
  NoApprover no_approver = NoApprover::deny;
  std::chrono::milliseconds prompt_timeout = std::chrono::minutes(2);
  Budget budget;
  OnEvasion on_evasion = OnEvasion::alert;
  // The credentials of its presets. Those of their hosts for which a session has no credential take
  // anonymous requests, and nobody's key.
  std::vector<CredentialScope> guards;
  std::vector<SharedRules> shared;  // more allow, ask and deny rules, and the deny lists
  std::vector<Ceiling> ceilings;    // each of them binds
};

enum class CredentialStanding {
  lent,
  absent,   // a request that does not offer its placeholder goes on without it
  revoked,  // a request that it would join is refused
};

// A credential as one session has it.
struct SessionCredential {
  CredentialScope scope;
  std::string placeholder;  // empty if it never had one
  // Only one that is `lent` has a value, but each keeps other keys off its hosts.
  CredentialStanding standing = CredentialStanding::lent;
};

struct NetworkSettings {
  std::map<std::string, std::vector<IpAddress>> hosts;  // fixed answers, by canonical name
  std::vector<Endpoint> dns;                            // empty: the system's resolvers
  std::vector<Cidr> private_ranges;                     // any allowed name may reach these
  std::vector<Cidr> grantable;                          // what a session's own rules may open
  std::string extra_roots_pem;                          // trusted for origins, besides the system's
  ParentProxies parent_proxies;
  std::vector<Cidr> closed_ranges;  // these count as non-public too
  SyntheticRange synthetic;         // of the sessions that start from now on
};

}  // namespace postern

// All that the proxy can ask of the broker. The broker checks each request itself.
#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

struct Leaf {
  std::string chain_pem;  // the leaf, then any intermediates
  WallTime renew_at;
};
BOOST_DESCRIBE_STRUCT(Leaf, (), (chain_pem, renew_at))

struct IssueLeaf {
  static constexpr std::string_view type = "issue_leaf";
  using Reply = Leaf;
  Host host;
  std::string public_key_pem;  // SubjectPublicKeyInfo of the proxy's P-256 key
};
BOOST_DESCRIBE_STRUCT(IssueLeaf, (), (host, public_key_pem))

// How many of a credential's values the proxy masks. One that has been replaced may still be valid.
inline constexpr std::size_t masked_values_per_credential = 8;

struct Lease {
  std::string id;
  SecretInTransit value;
  WallTime ask_again_at;             // the proxy may keep using the value until then
  std::optional<WallTime> ttl_ends;  // the proxy then closes its flows, even if the broker is stuck
};
BOOST_DESCRIBE_STRUCT(Lease, (), (id, value, ask_again_at, ttl_ends))

// An error's text goes to the sandbox and the log.
struct LeaseCredential {
  static constexpr std::string_view type = "lease";
  using Reply = Lease;
  std::string session_id;
  std::string credential;
  std::string hosts;  // where the proxy would send it, from `describe_hosts`
};
BOOST_DESCRIBE_STRUCT(LeaseCredential, (), (session_id, credential, hosts))

// An origin answered 401 to a request that carried this lease.
struct LeaseRejected {
  static constexpr std::string_view type = "lease_rejected";
  std::string session_id;
  std::string credential;
  std::string lease_id;
};
BOOST_DESCRIBE_STRUCT(LeaseRejected, (), (session_id, credential, lease_id))

// From the broker: the session has lost this credential for good, even in requests that are open.
struct CredentialWithdrawn {
  static constexpr std::string_view type = "credential_withdrawn";
  std::string session_id;
  std::string credential;
  std::string why;
};
BOOST_DESCRIBE_STRUCT(CredentialWithdrawn, (), (session_id, credential, why))

}  // namespace postern

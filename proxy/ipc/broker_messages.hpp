// Everything that the supervisor says to the broker.
#pragma once

#include "proxy/ipc/session_messages.hpp"
#include "proxy/ipc/source_settings.hpp"

namespace postern {

BOOST_DESCRIBE_STRUCT(SourceSettings, (), (type, values, lists, maps, secrets))

struct CaLocation {
  std::string certificate_path;
  std::string key_path;
  bool create;  // make both if neither exists
};
BOOST_DESCRIBE_STRUCT(CaLocation, (), (certificate_path, key_path, create))

struct BrokerCredential {
  std::string name;
  std::string placeholder_prefix;  // for clients that check how their key begins
  SourceSettings source;
  std::optional<std::chrono::milliseconds> ttl;
  std::optional<std::uint64_t> max_uses;
  std::string hosts;                    // from `describe_hosts`
  bool of_tenant = false;               // its issuer must have a public address
  std::optional<std::string> ssh_user;  // it is an SSH key, which is never leased
  bool signs = false;                   // commits and tags
};
BOOST_DESCRIBE_STRUCT(BrokerCredential, (),
                      (name, placeholder_prefix, source, ttl, max_uses, hosts, of_tenant, ssh_user,
                       signs))

struct CaCertificate {
  std::string pem;  // what a sandbox must trust
};
BOOST_DESCRIBE_STRUCT(CaCertificate, (), (pem))

// The first message, and sent again when the config is reloaded.
struct ConfigureBroker {
  static constexpr std::string_view type = "configure";
  using Reply = CaCertificate;
  std::optional<CaLocation> ca;  // none: a new one, in memory. Only the first message's counts.
  std::vector<BrokerCredential> credentials;
  std::vector<std::string> secret_variables;  // that no `command` source may inherit
  // How issuers are reached, as in `ConfigureProxy`.
  NetworkSettings network;
  std::vector<std::string> system_root_files;
  // Only the first message's count.
  std::string state_directory;
  std::string audit_directory;
  AuditSettings audit;
  std::string sealing_key;
  bool may_create_sealing_key = false;
};
BOOST_DESCRIBE_STRUCT(ConfigureBroker, (),
                      (ca, credentials, secret_variables, network, system_root_files,
                       state_directory, audit_directory, audit, sealing_key,
                       may_create_sealing_key))

// Replaces the CA.
struct OpenAuthority {
  static constexpr std::string_view type = "open_authority";
  using Reply = CaCertificate;
  CaLocation location;
  bool sign;  // it issues every leaf from now on
};
BOOST_DESCRIBE_STRUCT(OpenAuthority, (), (location, sign))

struct Placeholders {
  std::map<std::string, std::string> by_credential;
};
BOOST_DESCRIBE_STRUCT(Placeholders, (), (by_credential))

// Sets which credentials a session may lease; one that it already has keeps its placeholder. Fails
// if a source plainly can't work: its variable is unset, its file unreadable, its program missing.
struct EnableCredentials {
  static constexpr std::string_view type = "enable_credentials";
  using Reply = Placeholders;
  std::string session_id;
  std::string session;  // its name
  std::vector<std::string> credentials;
  bool check_sources = true;
  std::string allowance_file;         // for a session that outlasts the daemon
  std::vector<BrokerCredential> own;  // for this session, in place of any of the config's
};
BOOST_DESCRIBE_STRUCT(EnableCredentials, (),
                      (session_id, session, credentials, check_sources, allowance_file, own))

// Answered once they are revoked. With a slow issuer it is answered sooner, and that goes on.
struct EndLeases {
  static constexpr std::string_view type = "end_leases";
  using Reply = Done;
  std::string session_id;
};
BOOST_DESCRIBE_STRUCT(EndLeases, (), (session_id))

struct Withdrawal {
  std::optional<std::string> failure;  // why a token may still be alive at its issuer
};
BOOST_DESCRIBE_STRUCT(Withdrawal, (), (failure))

// Takes a credential from these sessions, and revokes their leases.
struct WithdrawCredential {
  static constexpr std::string_view type = "withdraw_credential";
  using Reply = Withdrawal;
  std::string credential;
  std::vector<std::string> session_ids;
};
BOOST_DESCRIBE_STRUCT(WithdrawCredential, (), (credential, session_ids))

struct CredentialTrial {
  std::string scope;
  std::optional<WallTime> expires;
  bool revocable;
  std::optional<std::string> revocation_failure;
};
BOOST_DESCRIBE_STRUCT(CredentialTrial, (), (scope, expires, revocable, revocation_failure))

// Comes with the broker's end of a socket pair to one more worker thread of the proxy.
struct MeetWorker {
  static constexpr std::string_view type = "meet_worker";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(MeetWorker, (), ())

// Mints and revokes, in a session of its own.
struct TestCredential {
  static constexpr std::string_view type = "test_credential";
  using Reply = CredentialTrial;
  std::string credential;
  bool aws_keys;  // the value must be a set of them
};
BOOST_DESCRIBE_STRUCT(TestCredential, (), (credential, aws_keys))

// What a service needs in order to trust the tokens of a `jwt` source.
struct IssuerDocuments {
  json::value jwks;
  json::value discovery;
};
BOOST_DESCRIBE_STRUCT(IssuerDocuments, (), (jwks, discovery))

struct DescribeIssuer {
  static constexpr std::string_view type = "describe_issuer";
  using Reply = IssuerDocuments;
  std::string credential;
};
BOOST_DESCRIBE_STRUCT(DescribeIssuer, (), (credential))

}  // namespace postern

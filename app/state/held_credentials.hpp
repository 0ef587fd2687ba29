// The credentials that one session has, and what it must remember of those that it has had.
#pragma once

#include "proxy/policy/settings_json.hpp"

namespace postern {

// The part of a credential's scope that keeps its hosts inspected, and other keys off them. It is
// stored, so members that a later release adds must be optional.
struct HostGuard {
  std::string credential;
  std::vector<HostPattern> hosts;
  std::string header;
  std::optional<std::string> query;
  bool allow_foreign = false;
  std::vector<std::string> foreign_names;
  std::optional<OtherSlot> slot;
  std::optional<Login> login;  // of a credential that keeps no other key off

  bool operator==(const HostGuard&) const = default;
};
BOOST_DESCRIBE_STRUCT(HostGuard, (),
                      (credential, hosts, header, query, allow_foreign, foreign_names, slot, login))

bool guards_fit(const std::vector<HostGuard>& guards);

// Neither is ever undone.
struct CredentialMarks {
  bool of_tenant = false;  // so the config's credential of that name is not for this session
  bool revoked = false;

  bool operator==(const CredentialMarks&) const = default;
};
BOOST_DESCRIBE_STRUCT(CredentialMarks, (), (of_tenant, revoked))

// Lasts for the session's life, so that taking a credential away never gives.
struct CredentialHistory {
  std::vector<HostGuard> guards;                 // the latest last
  std::map<std::string, CredentialMarks> marks;  // by credential

  bool operator==(const CredentialHistory&) const = default;
};
BOOST_DESCRIBE_STRUCT(CredentialHistory, (), (guards, marks))

struct HeldCredentials {
  std::map<std::string, CredentialScope> enabled;
  // Of every credential that it or its template has had: the sandbox may still hold them.
  std::map<std::string, std::string> placeholders;
  CredentialHistory history;

  CredentialMarks marks_of(const std::string& name) const;
  std::map<std::string, std::string> enabled_placeholders() const;
  // An earlier placeholder stays. Fails if the session has no room to remember the hosts.
  Result<> enable(const CredentialScope& scope, const std::string& placeholder);
  // For a credential that has no value.
  void guard(const CredentialScope& scope);
  std::vector<SessionCredential> for_proxy() const;
};

}  // namespace postern

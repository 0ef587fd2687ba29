// The JSON of the control API, as docs/reference/control-api.md promises it. These are kept apart
// from the messages between Postern's own processes, which may change with any release.
#pragma once

#include "app/exits/exit_plan.hpp"
#include "app/state/held_credentials.hpp"
#include "app/state/session_policy.hpp"
#include "proxy/core/json.hpp"
#include "proxy/ipc/session_messages.hpp"
#include "proxy/policy/sets/sharing.hpp"

namespace postern::api {

struct Problem {
  std::string error;  // a code
  std::string message;
};
BOOST_DESCRIBE_STRUCT(Problem, (), (error, message))

struct Health {
  std::string status;
  std::string version;
  std::string mode;
  int pid;
  // Optional, since a command may meet a daemon of an earlier release.
  std::optional<std::string> config_digest;
  std::optional<std::vector<std::string>> needs_restart;
  std::optional<std::vector<Problem>> problems;
};
BOOST_DESCRIBE_STRUCT(Health, (),
                      (status, version, mode, pid, config_digest, needs_restart, problems))

struct Ca {
  std::string certificate;  // PEM; during a rotation, the current one and then the next
  std::optional<std::string> switch_at;
};
BOOST_DESCRIBE_STRUCT(Ca, (), (certificate, switch_at))

struct CaRotationRequest {
  std::string overlap;
};
BOOST_DESCRIBE_STRUCT(CaRotationRequest, (), (overlap))

struct Session {
  std::string id;
  std::string name;
  std::string mode;
  int pid;
  std::string started;
  std::string proxy_url;
  std::string approval_scope;
  std::uint64_t policy_number;
  std::map<std::string, std::string> details;
  std::map<std::string, std::string> labels;
  std::optional<std::string> expires;
  std::optional<std::string> tenant;
  std::optional<ExitPlan> exit;  // without its password
  bool frozen;
  std::string state;                                 // `active`, `frozen` or `failed`
  std::optional<std::string> failure;                // why it has not come back
  std::optional<std::vector<std::string>> warnings;  // only in the reply that makes it
};
BOOST_DESCRIBE_STRUCT(Session, (),
                      (id, name, mode, pid, started, proxy_url, approval_scope, policy_number,
                       details, labels, expires, tenant, exit, frozen, state, failure, warnings))

struct NewSession {
  std::string name;
  ExitPlan exit;
  std::optional<json::value> policy;  // an object, or a string of YAML
  std::optional<std::string> policy_source;
  std::optional<std::string> ttl;
  std::optional<std::map<std::string, std::string>> labels;
  std::optional<std::string> approval_scope;
  std::optional<std::string> tenant;
  std::optional<json::value> from;  // a live session's name or id, or an export
};
BOOST_DESCRIBE_STRUCT(NewSession, (),
                      (name, exit, policy, policy_source, ttl, labels, approval_scope, tenant,
                       from))

struct NewPolicy {
  json::value policy;
  std::optional<std::string> policy_source;
};
BOOST_DESCRIBE_STRUCT(NewPolicy, (), (policy, policy_source))

struct PolicyUpdated {
  std::uint64_t policy_number;
  std::optional<std::vector<std::string>> warnings;
};
BOOST_DESCRIBE_STRUCT(PolicyUpdated, (), (policy_number, warnings))

// Users keep these in files, so members that a later release adds must be optional.
struct SessionExport {
  std::uint64_t version;
  std::string name;
  std::optional<std::string> tenant;
  std::map<std::string, std::string> labels;
  std::optional<PolicyText> policy;
  std::vector<WrittenRule> added_allow;
  std::vector<WrittenRule> added_deny;
  std::map<std::string, std::string> placeholders;
  std::vector<Hostname> names;
  std::optional<CredentialHistory> credential_history;
  std::optional<SyntheticRange> synthetic;
};
BOOST_DESCRIBE_STRUCT(SessionExport, (),
                      (version, name, tenant, labels, policy, added_allow, added_deny, placeholders,
                       names, credential_history, synthetic))

struct Usage {
  std::uint64_t upload_bytes;
  std::uint64_t requests_in_last_minute;
  std::uint64_t connections;
  std::uint64_t flows;
  std::map<std::string, std::uint64_t> decisions;
  std::uint64_t tokens;  // the sum of the four below
  std::uint64_t tokens_in;
  std::uint64_t tokens_out;
  std::uint64_t tokens_cached;
  std::uint64_t tokens_cache_write;
  std::uint64_t download_bytes;
  std::uint64_t allowed;
  std::uint64_t refused;
};
BOOST_DESCRIBE_STRUCT(Usage, (),
                      (upload_bytes, requests_in_last_minute, connections, flows, decisions, tokens,
                       tokens_in, tokens_out, tokens_cached, tokens_cache_write, download_bytes,
                       allowed, refused))

struct TenantCredential {
  std::string name;
  std::string source_type;
  std::vector<std::string> hosts;
  std::vector<std::string> env;
};
BOOST_DESCRIBE_STRUCT(TenantCredential, (), (name, source_type, hosts, env))

struct LabelSelector {
  std::map<std::string, std::string> labels;
};
BOOST_DESCRIBE_STRUCT(LabelSelector, (), (labels))

struct SessionNames {
  std::vector<std::string> sessions;
};
BOOST_DESCRIBE_STRUCT(SessionNames, (), (sessions))

struct Budget {
  std::optional<std::uint64_t> upload;
  std::optional<std::uint64_t> upload_per_host;
  std::optional<std::uint64_t> requests_per_minute;
  std::optional<std::uint64_t> connections;
  std::optional<std::uint64_t> tokens;
};
BOOST_DESCRIBE_STRUCT(Budget, (),
                      (upload, upload_per_host, requests_per_minute, connections, tokens))

struct SessionEnded {
  std::uint64_t allowed;
  std::uint64_t refused;
  std::optional<Usage> usage;  // an earlier release sends none
};
BOOST_DESCRIBE_STRUCT(SessionEnded, (), (allowed, refused, usage))

struct Policy {
  std::uint64_t number;
  std::string unlisted;
  std::string no_approver;
  std::int64_t prompt_timeout_ms;
  std::vector<WrittenRule> allow;
  std::vector<WrittenRule> ask;
  std::vector<WrittenRule> deny;
  std::vector<WrittenRule> saved_answers;
  std::vector<std::string> credentials;
  Budget budget;
  std::string on_evasion;
  std::optional<std::vector<DenyListSummary>> deny_lists;  // an earlier release sends none
  std::optional<std::map<std::string, CredentialNarrowing>> narrowings;  // by credential
};
BOOST_DESCRIBE_STRUCT(Policy, (),
                      (number, unlisted, no_approver, prompt_timeout_ms, allow, ask, deny,
                       saved_answers, credentials, budget, on_evasion, deny_lists, narrowings))

struct NewRule {
  std::string list;  // `allow` or `deny`
  std::string rule;
};
BOOST_DESCRIBE_STRUCT(NewRule, (), (list, rule))

struct RuleAdded {
  std::string rule;
  std::uint64_t policy_number;
  std::optional<std::vector<std::string>> warnings;
};
BOOST_DESCRIBE_STRUCT(RuleAdded, (), (rule, policy_number, warnings))

struct RuleToForget {
  std::string rule;
};
BOOST_DESCRIBE_STRUCT(RuleToForget, (), (rule))

struct RulesForgotten {
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  std::vector<std::string> answers;
  std::uint64_t policy_number;
};
BOOST_DESCRIBE_STRUCT(RulesForgotten, (), (allow, deny, answers, policy_number))

struct Question {
  std::string id;
  std::string session;
  std::string session_id;
  std::string host;
  std::uint16_t port;
  std::string method;
  std::string path;
  std::string rule;
  std::string ask_rule;
  std::string expires;
  std::string actions;
  std::string stated_reason;
  std::optional<std::string> key;
  std::optional<std::string> program;
  std::optional<std::string> siblings;  // the rule that a yes with `siblings` would add
  std::optional<bool> takes_read_only;
  std::optional<std::uint64_t> waiting;  // the session's other open questions
};
BOOST_DESCRIBE_STRUCT(Question, (),
                      (id, session, session_id, host, port, method, path, rule, ask_rule, expires,
                       actions, stated_reason, key, program, siblings, takes_read_only, waiting))

struct QuestionClosed {
  std::string id;
};
BOOST_DESCRIBE_STRUCT(QuestionClosed, (), (id))

struct Answer {
  std::string answer;
  std::optional<bool> read_only;
  std::optional<std::string> key;
  std::optional<bool> siblings;
};
BOOST_DESCRIBE_STRUCT(Answer, (), (answer, read_only, key, siblings))

struct Answered {
  std::optional<std::string> saved_rule;
};
BOOST_DESCRIBE_STRUCT(Answered, (), (saved_rule))

struct RevocationScope {
  std::optional<std::string> tenant;
};
BOOST_DESCRIBE_STRUCT(RevocationScope, (), (tenant))

struct CredentialRevoked {
  std::vector<std::string> sessions;
  std::optional<std::string> issuer_error;
};
BOOST_DESCRIBE_STRUCT(CredentialRevoked, (), (sessions, issuer_error))

}  // namespace postern::api

namespace postern {

// The request, in one line.
std::string describe(const api::Question& question);

api::Usage usage_document(const SessionUsage& used);

Result<> refuse_unknown_keys(const json::value& given, const json::value& known);

// A misspelt `read_only` must not grant more than was meant, so unknown keys are refused.
template <class Document>
Result<Document> read_document(std::string_view body) {
  auto parsed = parse_json(body);
  if (!parsed) return pass(parsed);
  auto document = from_json<Document>(*parsed);
  if (!document) return document;
  if (auto known = refuse_unknown_keys(*parsed, to_json(*document)); !known) return pass(known);
  return document;
}

}  // namespace postern

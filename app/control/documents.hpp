// The JSON of the control API, as docs/control-api.md promises it. These are kept apart from the
// messages between Postern's own processes, which may change with any release.
#pragma once

#include "app/supervisor/exit_plan.hpp"
#include "proxy/core/json.hpp"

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
};
BOOST_DESCRIBE_STRUCT(Health, (), (status, version, mode, pid))

struct Ca {
  std::string certificate;  // PEM
};
BOOST_DESCRIBE_STRUCT(Ca, (), (certificate))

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
  std::optional<std::map<std::string, std::string>> labels;
  std::optional<std::string> expires;
  std::optional<std::string> tenant;
  std::optional<ExitPlan> exit;  // without its password
};
BOOST_DESCRIBE_STRUCT(Session, (),
                      (id, name, mode, pid, started, proxy_url, approval_scope, policy_number,
                       details, labels, expires, tenant, exit))

struct NewSession {
  std::string name;
  ExitPlan exit;
  std::optional<json::value> policy;  // an object, or a string of YAML
  std::optional<std::string> policy_source;
  std::optional<std::string> ttl;
  std::optional<std::map<std::string, std::string>> labels;
  std::optional<std::string> approval_scope;
};
BOOST_DESCRIBE_STRUCT(NewSession, (),
                      (name, exit, policy, policy_source, ttl, labels, approval_scope))

struct NewPolicy {
  json::value policy;
  std::optional<std::string> policy_source;
};
BOOST_DESCRIBE_STRUCT(NewPolicy, (), (policy, policy_source))

struct PolicyUpdated {
  std::uint64_t policy_number;
};
BOOST_DESCRIBE_STRUCT(PolicyUpdated, (), (policy_number))

struct SessionEnded {
  std::uint64_t allowed;
  std::uint64_t refused;
};
BOOST_DESCRIBE_STRUCT(SessionEnded, (), (allowed, refused))

struct SourcedRule {
  std::string rule;
  std::string source;
};
BOOST_DESCRIBE_STRUCT(SourcedRule, (), (rule, source))

struct Policy {
  std::uint64_t number;
  std::string unlisted;
  std::string no_approver;
  std::int64_t prompt_timeout_ms;
  std::vector<SourcedRule> allow;
  std::vector<SourcedRule> ask;
  std::vector<SourcedRule> deny;
  std::vector<SourcedRule> saved_answers;
  std::vector<std::string> credentials;
};
BOOST_DESCRIBE_STRUCT(Policy, (),
                      (number, unlisted, no_approver, prompt_timeout_ms, allow, ask, deny,
                       saved_answers, credentials))

struct NewRule {
  std::string list;  // `allow` or `deny`
  std::string rule;
};
BOOST_DESCRIBE_STRUCT(NewRule, (), (list, rule))

struct RuleAdded {
  std::string rule;
  std::uint64_t policy_number;
};
BOOST_DESCRIBE_STRUCT(RuleAdded, (), (rule, policy_number))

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
};
BOOST_DESCRIBE_STRUCT(Question, (),
                      (id, session, session_id, host, port, method, path, rule, ask_rule, expires))

struct QuestionClosed {
  std::string id;
};
BOOST_DESCRIBE_STRUCT(QuestionClosed, (), (id))

struct Answer {
  std::string answer;
  std::optional<bool> read_only;
};
BOOST_DESCRIBE_STRUCT(Answer, (), (answer, read_only))

struct Answered {
  std::optional<std::string> saved_rule;
};
BOOST_DESCRIBE_STRUCT(Answered, (), (saved_rule))

}  // namespace postern::api

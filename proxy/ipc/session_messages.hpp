// Everything that the supervisor and the proxy say to each other.
#pragma once

#include "proxy/audit/settings.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/time.hpp"
#include "proxy/core/tokens.hpp"
#include "proxy/io/channel.hpp"
#include "proxy/policy/settings_json.hpp"
#include "proxy/wire/content/write_tally.hpp"
#include "proxy/wire/dhcp.hpp"
#include "proxy/wire/resolver_files.hpp"

namespace postern {

// A secret on its way through a channel. Only this wrapper has a JSON form.
struct SecretInTransit {
  static Result<SecretInTransit> parse(std::string_view text) {
    return SecretInTransit{Secret(text)};
  }
  std::string to_string() const { return std::string(secret.reveal()); }
  Secret secret;
};

// From the supervisor.

BOOST_DESCRIBE_STRUCT(ResolverFiles, (), (servers, search, hosts))

// The first message, and sent again when the config is reloaded or the resolver's files change.
struct ConfigureProxy {
  static constexpr std::string_view type = "configure";
  using Reply = Done;
  std::string audit_directory;  // it exists; only the first message's counts
  AuditSettings audit;          // likewise
  NetworkSettings network;
  std::string system_roots_pem;
  ResolverFiles resolver_files;
  std::vector<Endpoint> own_sockets;    // listeners in the host's network namespace
  std::optional<std::uint64_t> memory;  // for all sessions together
};
BOOST_DESCRIBE_STRUCT(ConfigureProxy, (),
                      (audit_directory, audit, network, system_roots_pem, resolver_files,
                       own_sockets, memory))

enum class ExitKind {
  proxy,    // a TCP or Unix listener that speaks HTTP proxy and SOCKS5
  capture,  // a TCP listener for redirected connections; SO_ORIGINAL_DST says where they were going
  dns_udp,  // a bound socket for the synthetic resolver
  dns_tcp,  // a listener for the same
  guest,    // a Unix listener behind vsock: like `proxy`, and it also speaks to postern-guest
  dhcp,     // a bound socket on a tap
};
BOOST_DESCRIBE_ENUM(ExitKind, proxy, capture, dns_udp, dns_tcp, guest, dhcp)

BOOST_DESCRIBE_STRUCT(DhcpLease, (), (guest, gateway, mask))

struct ExitSettings {
  ExitKind kind;
  std::optional<SecretInTransit> password;  // with any user name
  std::vector<Cidr> sources;                // empty: anyone who can reach it
  std::optional<DhcpLease> lease;           // for `dhcp`
};
BOOST_DESCRIBE_STRUCT(ExitSettings, (), (kind, password, sources, lease))

struct SessionState {
  std::uint64_t policy_number;
  bool frozen;
};
BOOST_DESCRIBE_STRUCT(SessionState, (), (policy_number, frozen))

enum class LedgerFile {
  none,
  fresh,
  resumed,  // the session was open before a restart
};
BOOST_DESCRIBE_ENUM(LedgerFile, none, fresh, resumed)

// Comes with one descriptor for each of `exits`, and then its ledger's, if it has a file.
struct OpenSession {
  static constexpr std::string_view type = "open_session";
  using Reply = SessionState;
  std::string id;
  std::string name;
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> details;  // for the `session` record: node, user, and so on
  PolicySettings policy;
  std::vector<SessionCredential> credentials;
  std::vector<Rule> saved_answers;
  std::vector<ExitSettings> exits;
  LedgerFile ledger = LedgerFile::none;
  std::vector<Hostname> names;  // that its template had looked up, oldest first
  std::uint64_t memory_limit = limits::session_memory_bytes;
  std::optional<WallTime> expires;
  OwnAnswers restraints;  // as the last `RestraintsChanged` had them
  bool frozen = false;    // whatever its ledger says
  SyntheticRange synthetic;
  bool standby = false;  // it does nothing, and leaves no trace, before `ActivateSession`
};
BOOST_DESCRIBE_STRUCT(OpenSession, (),
                      (id, name, labels, details, policy, credentials, saved_answers, exits, ledger,
                       names, memory_limit, expires, restraints, frozen, synthetic, standby))

struct PolicyNumber {
  std::uint64_t number;
};
BOOST_DESCRIBE_STRUCT(PolicyNumber, (), (number))

// Answered once the flows that are no longer allowed have been closed.
struct UpdatePolicy {
  static constexpr std::string_view type = "update_policy";
  using Reply = PolicyNumber;
  std::string session_id;
  PolicySettings policy;
  std::vector<SessionCredential> credentials;
  std::vector<Rule> saved_answers;  // these replace the earlier ones
  bool only_rules = false;          // no credential has got a new value by this change
  std::uint64_t memory_limit = limits::session_memory_bytes;
};
BOOST_DESCRIBE_STRUCT(UpdatePolicy, (),
                      (session_id, policy, credentials, saved_answers, only_rules, memory_limit))

// Refusals that share destination, reason and suggestion. All of the text is printable ASCII.
struct Blocked {
  std::string destination;  // `host:port`; empty if none was named
  std::string reason;       // its code
  std::string detail;       // of the first
  std::string suggestion;   // a rule for `--allow`, or empty
  std::uint64_t count;
};
BOOST_DESCRIBE_STRUCT(Blocked, (), (destination, reason, detail, suggestion, count))

// What the policy says by now of an attempt that it refused.
BOOST_DEFINE_ENUM_CLASS(Standing,
                        lacks_rule,  // an allow rule would let it through
                        allowed,
                        denied,  // by a deny rule or an answer
                        barred)  // by something else that no allow rule gets past

// One of the attempts behind a `Blocked`, with its destination, reason and suggestion.
struct Unmet {
  Destination destination;
  std::string reason;
  std::string suggestion;
  std::vector<std::string> methods;  // its own and any overrides; none for a connection
  std::string path;                  // empty if it is too long or odd to repeat
  bool websocket = false;
  bool body = false;
  bool by_provider = false;
  std::string repository;
  std::vector<std::string> actions;
  Standing standing = Standing::lacks_rule;
};
BOOST_DESCRIBE_STRUCT(Unmet, (),
                      (destination, reason, suggestion, methods, path, websocket, body, by_provider,
                       repository, actions, standing))

// From the ledger, so across restarts and takeovers.
struct LifetimeCounts {
  std::uint64_t downloaded = 0;
  std::uint64_t allowed = 0;
  std::uint64_t refused = 0;
  std::map<std::string, std::uint64_t> decisions;  // by reason code
};
BOOST_DESCRIBE_STRUCT(LifetimeCounts, (), (downloaded, allowed, refused, decisions))

struct SessionUsage {
  // Since this process opened the session.
  std::map<std::string, std::uint64_t> decisions;  // by reason code
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_in = 0;
  Tokens recent_tokens;
  // Open now.
  std::uint64_t connections = 0;
  std::uint64_t flows = 0;
  // As the budget counts.
  std::uint64_t uploaded = 0;
  std::uint64_t requests_in_last_minute = 0;
  Tokens tokens;
  LifetimeCounts lifetime;

  void add(const SessionUsage& other);
};
BOOST_DESCRIBE_STRUCT(SessionUsage, (),
                      (decisions, bytes_out, bytes_in, recent_tokens, connections, flows, uploaded,
                       requests_in_last_minute, tokens, lifetime))

struct SessionSummary {
  std::uint64_t allowed = 0;
  std::uint64_t refused = 0;
  std::vector<Blocked> blocked;  // the first few kinds, in order
  SessionUsage usage;
  // Once it has ended.
  std::vector<Unmet> unmet;
  std::vector<Written> written;
};
BOOST_DESCRIBE_STRUCT(SessionSummary, (), (allowed, refused, blocked, usage, unmet, written))

// Answered once its flows are closed and its records written.
struct EndSession {
  static constexpr std::string_view type = "end_session";
  using Reply = SessionSummary;
  std::string session_id;
  std::string cause;  // for the log
};
BOOST_DESCRIBE_STRUCT(EndSession, (), (session_id, cause))

enum class Answer {
  once,
  session,
  always,
  deny,
  no_approver,  // refuses what waits, and is not remembered
  failed,       // the same, for an approver that broke down
};
BOOST_DESCRIBE_ENUM(Answer, once, session, always, deny, no_approver, failed)

struct AnswerOutcome {
  std::optional<Rule> rule_to_save;  // for `always`, unless the question came from an ask rule
};
BOOST_DESCRIBE_STRUCT(AnswerOutcome, (), (rule_to_save))

// Fails if the question is no longer open.
struct AnswerQuestion {
  static constexpr std::string_view type = "answer";
  using Reply = AnswerOutcome;
  std::string session_id;
  std::string question_id;
  Answer answer;
  bool read_only;
  std::string by;         // for the log: `terminal`, `uid 1000`
  bool siblings = false;  // the yes is to every name below the host's parent
};
BOOST_DESCRIBE_STRUCT(AnswerQuestion, (),
                      (session_id, question_id, answer, read_only, by, siblings))

// From the proxy.

// All of the text is printable ASCII.
struct Question {
  static constexpr std::string_view type = "question";
  std::string id;
  std::string session_id;
  std::string session;  // its name
  std::string host;
  std::uint16_t port;
  std::string method;  // empty for a tunnel
  std::string path;
  std::string rule;      // what a yes would add
  std::string ask_rule;  // the rule that asks; empty for an unlisted host
  WallTime expires;
  std::string actions;  // the refs, mutations or tools, if a rule had them read
  std::string key;      // the workspace key that a yes would send there, if it is about one
  std::string program;  // that asked first, if that is known
};
BOOST_DESCRIBE_STRUCT(Question, (),
                      (id, session_id, session, host, port, method, path, rule, ask_rule, expires,
                       actions, key, program))

// Sent for every question: answered, timed out, given up by its clients, or ended with its session.
struct QuestionClosed {
  static constexpr std::string_view type = "question_closed";
  std::string id;
};
BOOST_DESCRIBE_STRUCT(QuestionClosed, (), (id))

}  // namespace postern

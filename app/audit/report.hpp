// A session's story, from the audit log.
#pragma once

#include "app/audit/index/index.hpp"
#include "proxy/core/json.hpp"
#include "proxy/wire/content/write_tally.hpp"

namespace postern::story {

struct Host {
  std::string host;
  bool first_seen;  // no flow before this session named it
  std::uint64_t allowed;
  std::uint64_t denied;
  std::uint64_t bytes_out;
  std::uint64_t bytes_in;
};
BOOST_DESCRIBE_STRUCT(Host, (), (host, first_seen, allowed, denied, bytes_out, bytes_in))

// Flows that share host, other name, provider and reason. The rest is of the first.
struct Refusals {
  std::string host;
  std::string other_name;
  std::string via;  // the model's provider, if that was to reach the host
  std::string reason;
  std::uint64_t count;
  std::string time;
  std::string id;
  std::string target;
  std::string detail;
};
BOOST_DESCRIBE_STRUCT(Refusals, (),
                      (host, other_name, via, reason, count, time, id, target, detail))

struct Question {
  std::string time;
  std::string host;
  std::string target;
  std::string outcome;
  std::string by;
  std::string rule;
};
BOOST_DESCRIBE_STRUCT(Question, (), (time, host, target, outcome, by, rule))

struct Token {
  std::string credential;
  std::string lease;  // empty for attempts that gave none
  std::uint64_t uses = 0;
  std::vector<json::value> events;  // its `credential` records
};
BOOST_DESCRIBE_STRUCT(Token, (), (credential, lease, uses, events))

// Of requests to models.
struct Spent {
  std::uint64_t requests = 0;
  std::uint64_t estimated = 0;  // requests whose reply gave no usage
  std::uint64_t tokens = 0;     // the sum of the four below
  std::uint64_t tokens_in = 0;
  std::uint64_t tokens_out = 0;
  std::uint64_t tokens_cached = 0;
  std::uint64_t tokens_cache_write = 0;

  void add(const RecordView& close);
};
BOOST_DESCRIBE_STRUCT(Spent, (),
                      (requests, estimated, tokens, tokens_in, tokens_out, tokens_cached,
                       tokens_cache_write))

struct Report {
  std::string session;
  std::string session_id;
  std::string started;
  std::optional<std::string> ended;
  bool live;
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> details;
  std::uint64_t allowed;
  std::uint64_t denied;
  std::uint64_t bytes_out;
  std::uint64_t bytes_in;
  std::uint64_t over_quota = 0;  // denials that have no record of their own
  std::vector<Host> hosts;
  std::vector<Refusals> evasions;
  std::vector<Refusals> denials;
  std::vector<Refusals> failures;  // of flows that had been allowed
  std::vector<Question> questions;
  std::vector<Token> tokens;
  Spent spent;
  std::map<std::string, Spent> models;  // the name is empty for requests that gave none
  std::vector<Written> written;
};
BOOST_DESCRIBE_STRUCT(Report, (),
                      (session, session_id, started, ended, live, labels, details, allowed, denied,
                       bytes_out, bytes_in, over_quota, hosts, evasions, denials, failures,
                       questions, tokens, spent, models, written))

Result<Report> gather(AuditIndex& index, const LoggedSession& session);
// For a terminal.
std::string describe(const Report& report);

}  // namespace postern::story

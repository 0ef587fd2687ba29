// What the way of a request has to hand.
#pragma once

#include "proxy/flow/http/leaf_cache.hpp"
#include "proxy/flow/http/redirects.hpp"
#include "proxy/flow/issued_tokens.hpp"
#include "proxy/flow/leases.hpp"
#include "proxy/flow/llm/batch_files.hpp"
#include "proxy/flow/postgres/state.hpp"
#include "proxy/flow/program_hints.hpp"
#include "proxy/flow/site/sandbox_setup.hpp"
#include "proxy/flow/site/signing.hpp"
#include "proxy/net/http/origin_pool.hpp"
#include "proxy/session/flow.hpp"
#include "proxy/session/password_guesses.hpp"

namespace postern {

// A session with all that serves it. Destroying it closes its exits and connections.
struct LiveSession {
  LiveSession(const OpenSession& opening, SessionServices services, Channel& to_broker,
              LeafCache& shared_leaves, Ledger ledger)
      : holdings(Holdings::open(opening.memory_limit)),
        session(opening, services, std::move(ledger)),
        leaves(shared_leaves),
        broker(to_broker),
        leases(broker, opening.id, [this] { session.review_flows(); }),
        signing(broker) {}
  LiveSession(const LiveSession&) = delete;
  LiveSession& operator=(const LiveSession&) = delete;
  ~LiveSession() { session.end(); }

  Holdings::Ref holdings;
  DescriptorCharge ledger_file;
  Session session;
  LeafCache& leaves;
  Channel& broker;
  Leases leases;
  IssuedTokens issued;
  GitSigning signing;
  Redirects redirects;
  SandboxSetupCache setup;
  OriginPool origins;
  PasswordGuesses password_guesses;
  BatchFiles batch_files;
  ProgramHints programs{session};
  postgres::SessionState postgres;
  std::size_t held_body_bytes = 0;
  std::size_t http2_requests = 0;
  bool draining = false;
  Signal drain_began;
  std::size_t connections_to_drain = 0;  // that a drain waits for
  OwnAnswers told_answers;               // that the successor has
  Jobs telling;                          // the successor more
  Jobs connections;
  Jobs exits;
  Jobs expiry;
};

// How a client named its destination.
enum class Intake { proxy, connect, socks, capture };

// One connection from the sandbox.
class Connection {
 public:
  Connection(LiveSession& live, Intake intake, std::string source)
      : live_(live),
        id_(live.session.next_connection_id()),
        source_(std::move(source)),
        intake_(intake) {}

  LiveSession& live() { return live_; }
  Session& session() { return live_.session; }
  const std::string& source() const { return source_; }
  Intake intake() const { return intake_; }
  void set_intake(Intake intake) { intake_ = intake; }
  std::uint64_t flows() const { return flows_; }
  OriginPool::Client& pool_client() { return pool_client_; }
  // True the first time.
  bool note_call_to_parent() { return !std::exchange(called_parent_, true); }

  // A flow names the program only if it begins after `program_settled`.
  void look_up_program(Stream& client, std::optional<Endpoint> dialled = std::nullopt);
  Task<> program_settled();

  Flow begin_request(std::optional<Attempt> attempt);
  Flow begin_tunnel(std::optional<Destination> destination);

  // The two answers to a CONNECT or SOCKS request, if that is the intake.
  void confirm(Stream& client) const;
  Task<> turn_away(Flow& flow, Stream& client, Refusal refusal) const;

 private:
  Flow begin_flow(std::optional<Attempt> attempt, bool inspected);

  LiveSession& live_;
  std::string id_;
  std::string source_;
  Intake intake_;
  std::shared_ptr<ProgramHint> program_;
  bool called_parent_ = false;
  std::uint64_t flows_ = 0;
  OriginPool::Client pool_client_{live_.origins};
  Spending::Seat seat_{live_.session.spending()};
};

}  // namespace postern

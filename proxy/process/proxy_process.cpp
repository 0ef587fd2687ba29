#include "proxy/process/proxy_process.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "proxy/core/ensure.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/flow/intake/exit.hpp"
#include "proxy/flow/memory.hpp"
#include "proxy/io/wall_timer.hpp"
#include "proxy/ipc/program_messages.hpp"
#include "proxy/ipc/rule_set_exchange.hpp"
#include "proxy/ipc/upkeep_messages.hpp"
#include "proxy/process/confinement.hpp"
#include "proxy/process/drain.hpp"
#include "proxy/process/handover.hpp"
#include "proxy/process/health_reports.hpp"
#include "proxy/process/run_changes.hpp"
#include "proxy/process/shared_bounds.hpp"
#include "proxy/process/worker_threads.hpp"

namespace postern {
namespace {

// The supervisor ends the session at the same time, unless it is stuck.
Task<> close_on_expiry(LiveSession& live, WallTime time) {
  co_await wall_time_reached(time);
  live.session.end();
  live.exits.cancel();
  live.connections.cancel();
  live.origins.close_idle([](const Peer& /*peer*/) { return true; });
  live.leases.drop_cached();
  live.session.note_end_cause("expired");
  live.session.log_end();
}

// One thread's share of the sessions. Workers have nothing in common but the process.
class Worker {
 public:
  Worker(UniqueFd supervisor, UniqueFd broker)
      : supervisor_(std::move(supervisor), "the supervisor"),
        broker_(std::move(broker), "the broker") {
    serve<ConfigureProxy>();
    serve<UpdatePolicy>();
    serve<EndSession>();
    serve<AnswerQuestion>();
    serve<FreezeSession>();
    serve<AmendSession>();
    serve<ForgetAnswers>();
    serve<ReportUsage>();
    serve<ListNames>();
    serve<DrainProxy>();
    serve<ForgetLeaves>();
    supervisor_.on<ChangeOwnSockets>([this](const ChangeOwnSockets& message) {
      if (dialer_) dialer_->change_own_sockets(message.added, message.removed);
    });
    supervisor_.serve<OpenSession>([this](OpenSession message, Descriptors sockets) {
      return open(std::move(message), std::move(sockets));
    });
    supervisor_.on<SetWorkspaceSecrets>([this](SetWorkspaceSecrets message) {
      const auto live = find(message.session_id);
      if (!live) return;
      (*live)->leases.drop_cached();
      (*live)->session.update(std::move(message));
    });
    supervisor_.on<OfferPrograms>([this](const OfferPrograms& message) {
      if (const auto live = find(message.session_id)) (*live)->programs.enable();
    });
    serve_shared_listener();
    serve_health_reports(supervisor_, sessions_, audit_);
    broker_.on<CredentialWithdrawn>([this](const CredentialWithdrawn& message) {
      const auto live = find(message.session_id);
      if (!live) return;
      (*live)->leases.drop_cached();
      (*live)->session.withdraw_credential(message.credential, message.why);
    });
    chores_.spawn(log_progress());
    chores_.spawn(drop_leases_with_broker());
  }

  Task<> run() {
    co_await supervisor_.closed();
    others_.tell_to_stop();
    sessions_.clear();
    if (audit_) co_await audit_->seal();
  }

  enum class Role { first, other };

  template <Role role>
  static void serve_on_this_thread(UniqueFd supervisor, UniqueFd broker) {
    const BlockCache cache;
    Loop loop;
    Worker worker(std::move(supervisor), std::move(broker));
    if constexpr (role == Role::first) worker.lead_others();
    loop.run(worker.run());
  }

 private:
  void lead_others() {
    supervisor_.serve<StartWorker>([this](StartWorker /*message*/, Descriptors sockets) {
      return start_other(std::move(sockets));
    });
  }

  Task<Result<Done>> start_other(Descriptors sockets) {
    if (!audit_) co_return fail("the proxy has no settings yet");
    if (sockets.size() != 2) co_return fail("a worker has two sockets");
    auto started = others_.start(serve_on_this_thread<Role::other>, std::move(sockets.front()),
                                 std::move(sockets.back()));
    if (!started) co_return pass(started);
    co_return Done{};
  }

  template <class Message>
  void serve() {
    supervisor_.serve<Message>(
        [this](Message message, const Descriptors& /*fds*/) { return answer(std::move(message)); });
  }

  void serve_shared_listener() {
    supervisor_.serve<AdoptClient>([this](AdoptClient message, Descriptors sockets) {
      return adopt(std::move(message), std::move(sockets));
    });
    supervisor_.on<DropClients>([this](const DropClients& message) {
      if (const auto live = find(message.session_id)) (*live)->connections.cancel();
    });
    supervisor_.on<ClientsTurnedAway>([this](const ClientsTurnedAway& message) {
      Record record("no_session");
      for (const auto& [key, value] : message.details) record.text(key, value);
      record.number("count", message.count);
      if (audit_) audit_->add(std::move(record));
    });
  }

  Task<Result<Done>> adopt(AdoptClient message, Descriptors sockets) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    if ((*live)->session.is_on_standby()) co_return fail("that session is not served yet");
    co_return adopt_client(**live, message, std::move(sockets));
  }

  Result<LiveSession*> find(const std::string& session_id) {
    const auto found = sessions_.find(session_id);
    if (found == sessions_.end()) return fail("that session has ended");
    return found->second.get();
  }

  Task<Result<Done>> answer(ConfigureProxy message) {
    if (!audit_) {
      // Before the audit log starts its thread.
      const auto& confined = confine_proxy(message.audit_directory);
      if (!confined) co_return std::unexpected(confined.error());
      confinement_ = confined->describe();
      auto opened = co_await AuditLog::open(confined->audit_directory, message.audit, broker_);
      if (!opened) co_return pass(opened);
      audit_ = std::move(*opened);
      audit_->on_failure([this] {
        for (auto& [id, live] : sessions_) live->session.review_flows();
      });
    }
    SharedBounds::set(message.memory);
    dialer_ =
        std::make_shared<Dialer>(message.network, std::move(message.system_roots_pem),
                                 std::move(message.own_sockets), std::move(message.resolver_files));
    for (auto& [id, live] : sessions_) {
      live->origins.close_idle([](const Peer& /*peer*/) { return true; });
      live->leases.drop_cached();
      live->session.review_flows();
    }
    co_return Done{};
  }

  Task<Result<SessionState>> open(OpenSession message, Descriptors sockets) {
    if (!audit_) co_return fail("the proxy has no settings yet");
    if (auto known = rule_sets_.resolve(message.policy); !known) co_return pass(known);
    UniqueFd ledger_file;
    if (message.ledger != LedgerFile::none) {
      if (sockets.empty()) co_return fail("the ledger needs a file");
      ledger_file = std::move(sockets.back());
      sockets.pop_back();
    }
    if (sockets.size() != message.exits.size()) co_return fail("each exit needs one socket");
    if (sessions_.contains(message.id)) co_return fail("that session is open already");
    auto ledger = Ledger::open(std::move(ledger_file), message.ledger == LedgerFile::resumed);
    if (!ledger) co_return pass(ledger);
    message.details["confinement"] = confinement_;
    auto live =
        std::make_unique<LiveSession>(message, SessionServices{*audit_, supervisor_, dialer_},
                                      broker_, leaves_, std::move(*ledger));
    if (auto named = live->session.restore_names(message.names); !named) co_return pass(named);
    const SessionState state{live->session.lifetime().policy_number, live->session.is_frozen()};
    for (std::size_t at = 0; at < sockets.size(); ++at) {
      open_exit(*live, message.exits[at], std::move(sockets[at]));
    }
    if (message.expires) live->expiry.spawn(close_on_expiry(*live, *message.expires));
    sessions_.emplace(message.id, std::move(live));
    co_return state;
  }

  Task<Result<PolicyNumber>> answer(UpdatePolicy message) {
    if (auto known = rule_sets_.resolve(message.policy); !known) co_return pass(known);
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    Session& session = (*live)->session;
    session.update(message);
    (*live)->holdings->set_memory_limit(message.memory_limit);
    (*live)->leases.drop_cached();
    (*live)->origins.close_idle([&session](const Peer& peer) {
      return peer.identity() ||
             std::holds_alternative<Refusal>(session.decide({peer.destination()}));
    });
    const PolicyNumber number{session.policy_number()};
    co_await next_turn();  // in which the revoked flows close
    co_return number;
  }

  Task<Result<SessionSummary>> answer(EndSession message) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    (*live)->session.end();
    (*live)->exits.cancel();
    (*live)->connections.cancel();
    SessionSummary summary = (*live)->session.final_summary();
    (*live)->session.note_end_cause(std::move(message.cause));
    sessions_.erase(message.session_id);
    std::ignore = audit_->flush();  // the log reports its own failure, and tries again
    co_return summary;
  }

  Task<Result<AnswerOutcome>> answer(AnswerQuestion message) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    auto outcome = (*live)->session.answer(message);
    share_news(**live);
    // The other questions that this settles close first, so that nobody is shown them.
    if (message.siblings) co_await next_turn();
    co_return outcome;
  }

  Task<Result<Done>> answer(FreezeSession message) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    (*live)->session.set_frozen(message.frozen, message.by);
    co_await next_turn();  // in which its flows close
    co_return Done{};
  }

  Task<Result<Done>> answer(AmendSession message) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    if (auto amended = (*live)->session.amend(message); !amended) co_return pass(amended);
    (*live)->expiry.cancel();
    if (message.expires) (*live)->expiry.spawn(close_on_expiry(**live, *message.expires));
    co_await next_turn();  // in which its record is written
    co_return Done{};
  }

  Task<Result<std::vector<Rule>>> answer(ForgetAnswers message) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    co_return (*live)->session.forget_answers(message.rule);
  }

  Task<Result<SessionUsage>> answer(ReportUsage message) {
    const auto live = find(message.session_id);
    if (!live) co_return SessionUsage();
    SessionUsage usage = (*live)->session.usage();
    usage.connections = (*live)->connections.size();
    co_return usage;
  }

  Task<Result<std::vector<Hostname>>> answer(ListNames message) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    if (auto read = (*live)->session.restore_names(); !read) co_return pass(read);
    co_return (*live)->session.names().in_order_of_entry();
  }

  Task<Result<Done>> answer(DrainProxy /*message*/) {
    co_await drain_sessions(sessions_);
    co_return Done{};
  }

  Task<Result<Done>> answer(ForgetLeaves /*message*/) {
    leaves_.forget_all();
    co_return Done{};
  }

  Task<> log_progress() {
    while (true) {
      co_await sleep_for(limits::progress_time);
      for (auto& [id, live] : sessions_) live->session.log_progress();
    }
  }

  Task<> drop_leases_with_broker() {
    co_await broker_.closed();
    for (auto& [id, live] : sessions_) live->leases.drop_cached();
  }

  Channel supervisor_;
  Channel broker_;
  RuleSetReceiver rule_sets_{supervisor_};
  LeafCache leaves_{broker_};
  std::string_view confinement_;
  std::unique_ptr<AuditLog> audit_;
  std::shared_ptr<Dialer> dialer_;
  LiveSessions sessions_;
  RunChanges run_changes_{supervisor_, sessions_, audit_};
  WorkerHandover handover_{supervisor_, sessions_};
  SharedBounds bounds_{sessions_};
  Jobs chores_;
  WorkerThreads others_;  // last, so that the broker hears from them before this one hangs up
};

}  // namespace

int run_proxy_process(UniqueFd supervisor, UniqueFd broker) {
  ensure(::prctl(PR_SET_DUMPABLE, 0) == 0, "the proxy's memory can be closed to other processes");
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  Worker::serve_on_this_thread<Worker::Role::first>(std::move(supervisor), std::move(broker));
  return 0;
}

}  // namespace postern

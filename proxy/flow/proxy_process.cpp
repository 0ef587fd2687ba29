#include "proxy/flow/proxy_process.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "proxy/core/ensure.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/flow/exit.hpp"

namespace postern {
namespace {

class Proxy {
 public:
  Proxy(UniqueFd supervisor, UniqueFd broker)
      : supervisor_(std::move(supervisor), "the supervisor"),
        broker_(std::move(broker), "the broker") {
    serve<ConfigureProxy>();
    serve<UpdatePolicy>();
    serve<EndSession>();
    serve<AnswerQuestion>();
    supervisor_.serve<OpenSession>([this](OpenSession message, Descriptors sockets) {
      return open(std::move(message), std::move(sockets));
    });
    chores_.spawn(log_progress());
    chores_.spawn(drop_leases_with_broker());
  }

  Task<Error> run() { return supervisor_.closed(); }

 private:
  template <class Message>
  void serve() {
    supervisor_.serve<Message>(
        [this](Message message, const Descriptors& /*fds*/) { return answer(std::move(message)); });
  }

  Result<LiveSession*> find(const std::string& session_id) {
    const auto found = sessions_.find(session_id);
    if (found == sessions_.end()) return fail("that session has ended");
    return found->second.get();
  }

  Task<Result<Done>> answer(ConfigureProxy message) {
    auto roots = read_system_roots(message.system_root_files);
    if (!roots) co_return pass(roots);
    if (!audit_) {
      auto writer = AuditWriter::open(message.audit_directory);
      if (!writer) co_return pass(writer);
      audit_.emplace(std::move(*writer));
    }
    dialer_ = std::make_shared<Dialer>(message.network, std::move(*roots),
                                       std::move(message.own_sockets));
    for (auto& [id, live] : sessions_) {
      live->origins.close_idle([](const Peer& /*peer*/) { return true; });
      live->leases.drop_cached();
      live->session.review_flows();
    }
    co_return Done{};
  }

  Task<Result<Done>> open(OpenSession message, Descriptors sockets) {
    if (!audit_) co_return fail("the proxy has no settings yet");
    if (sockets.size() != message.exits.size()) co_return fail("each exit needs one socket");
    if (sessions_.contains(message.id)) co_return fail("that session is open already");
    auto live = std::make_unique<LiveSession>(
        message, SessionServices{*audit_, supervisor_, dialer_}, broker_, leaves_);
    for (std::size_t at = 0; at < sockets.size(); ++at) {
      live->exits.spawn(serve_exit(*live, message.exits[at], std::move(sockets[at])));
    }
    sessions_.emplace(message.id, std::move(live));
    co_return Done{};
  }

  Task<Result<PolicyNumber>> answer(UpdatePolicy message) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    Session& session = (*live)->session;
    session.update(message);
    (*live)->leases.drop_cached();
    (*live)->origins.close_idle([&session](const Peer& peer) {
      return std::holds_alternative<Refusal>(session.decide({peer.destination()}));
    });
    const PolicyNumber number{session.policy_number()};
    co_await next_turn();  // in which the revoked flows close
    co_return number;
  }

  Task<Result<SessionSummary>> answer(EndSession message) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    SessionSummary summary = (*live)->session.summary();
    sessions_.erase(message.session_id);
    std::ignore = audit_->flush();  // the log reports its own failure, and tries again
    co_return summary;
  }

  Task<Result<AnswerOutcome>> answer(AnswerQuestion message) {
    auto live = find(message.session_id);
    if (!live) co_return pass(live);
    co_return (*live)->session.answer(message);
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
  LeafCache leaves_{broker_};
  std::optional<AuditLog> audit_;
  std::shared_ptr<Dialer> dialer_;
  std::map<std::string, std::unique_ptr<LiveSession>> sessions_;
  Jobs chores_;
};

void allow_all_descriptors() {
  rlimit descriptors{};
  if (::getrlimit(RLIMIT_NOFILE, &descriptors) != 0) return;
  descriptors.rlim_cur = descriptors.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &descriptors);
}

}  // namespace

int run_proxy_process(UniqueFd supervisor, UniqueFd broker) {
  ensure(::prctl(PR_SET_DUMPABLE, 0) == 0, "the proxy's memory can be closed to other processes");
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  allow_all_descriptors();
  Loop loop;
  Proxy proxy(std::move(supervisor), std::move(broker));
  loop.run(proxy.run());
  return 0;
}

}  // namespace postern

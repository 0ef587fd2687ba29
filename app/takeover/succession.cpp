#include "app/takeover/succession.hpp"

#include "app/api/socket.hpp"
#include "app/exits/adoption.hpp"
#include "app/exits/host_exit.hpp"
#include "app/output/output.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"
#include "proxy/io/process.hpp"

namespace postern {
namespace {

// A freeze waits for the end of a hold, so these two together stay below what a client waits.
constexpr std::chrono::seconds resting_time{3};
constexpr std::chrono::seconds holding_time{9};
constexpr std::chrono::milliseconds successor_check_time{20};

template <class Message>
Task<Result<Done>> lend(Channel& successor, Message message, std::vector<int> fds) {
  Descriptors copies;
  copies.reserve(fds.size());
  for (const int fd : fds) {
    auto copy = duplicate(fd);
    if (!copy) co_return pass(copy);
    copies.push_back(std::move(*copy));
  }
  auto pending = successor.call(message, std::move(copies));
  co_return co_await pending;
}

}  // namespace

std::filesystem::path takeover_directory(const StateDirectory& state) {
  return state.path() / "takeover";
}

Succession::Succession(DaemonParts daemon)
    : daemon_(daemon),
      retired_(daemon),
      subscription_(daemon.sessions.table.events(),
                    [this](std::string_view event, const json::object& /*data*/) {
                      if (event == "ca_changed") outdate_successors();
                    }) {}

Result<> Succession::listen() {
  const auto directory = takeover_directory(daemon_.sessions.state);
  if (auto made = make_private_directory(directory); !made) return made;
  const auto path = directory / fmt::format("{}-{}.sock", ::getpid(), random_id(6));
  auto socket = listen_unix(path);
  if (!socket) return pass(socket);
  socket_file_ = std::make_unique<SocketFileKeeper>(path);
  accepting_.spawn(accept_successors(std::move(*socket)));
  return {};
}

void Succession::stop_listening() {
  accepting_.cancel();
  socket_file_.reset();
  if (under_way_ == nullptr || !under_way_->link) return;
  if (under_way_->is_holding) under_way_->link->kill();
  under_way_->link->hang_up();
}

Task<pid_t> Succession::handed_over() {
  while (!successor_) co_await charge_taken_;
  co_return *successor_;
}

Task<> Succession::accept_successors(UniqueFd socket) {
  Listener listener(std::move(socket));
  while (true) {
    UniqueFd client = co_await listener.accept();
    if (peer_user(client.get()) != ::geteuid()) continue;
    attending_.spawn(attend(std::move(client)));
  }
}

template <class Message>
void Succession::serve(Candidate& candidate) {
  candidate.link->channel().serve<Message>(
      [this, &candidate](Message message, const Descriptors& /*fds*/) {
        return answer(candidate, std::move(message));
      });
}

Task<> Succession::attend(UniqueFd client) {
  Candidate candidate{.link = std::make_shared<DaemonLink>(std::move(client), "the successor")};
  serve<GreetPredecessor>(candidate);
  serve<BorrowExit>(candidate);
  serve<HoldChanges>(candidate);
  serve<PauseExits>(candidate);
  serve<TakeCharge>(candidate);
  co_await unless(candidate.link->channel().closed(), kill_when_slow(candidate));
  if (under_way_ != &candidate) co_return;
  // This cancels whatever it has begun here.
  candidate.link.reset();
  candidate.turn.reset();
  warn("a successor has not taken over, so this daemon goes on");
  co_await serve_on();
  under_way_ = nullptr;
}

// Its proxy may be reading the exits already, so hanging up is not enough.
Task<> Succession::kill_when_slow(Candidate& candidate) {
  while (!candidate.is_holding) co_await candidate.hold_began;
  const auto deadline = Clock::now() + holding_time;
  while (candidate.is_holding && Clock::now() < deadline && !is_suspended(candidate.link->pid())) {
    co_await sleep_for(successor_check_time);
  }
  if (candidate.is_holding) candidate.link->kill();
  co_await forever();
}

Task<> Succession::serve_on() {
  retired_.call_off();
  daemon_.sessions.ending.gate().open();
  daemon_.control.serve_on();
  if (!std::exchange(exits_paused_, false)) co_return;
  const ResumeExits message;
  auto pending = daemon_.sessions.proxy.call_all(message);
  // This fails only if the proxy is gone.
  std::ignore = co_await pending;
}

Result<> Succession::check_turn_of(const Candidate& candidate) const {
  if (daemon_.sessions.table.is_closing()) return fail("it is stopping");
  if (under_way_ != &candidate) return fail("another successor is taking over from it");
  if (candidate.started < outdated_before_) {
    return fail("it has reloaded its config or changed its CA meanwhile; try again");
  }
  return {};
}

Task<Result<Introduction>> Succession::answer(Candidate& candidate, GreetPredecessor message) {
  if (message.version != takeover_version) co_return fail("{}", cannot_hand_over);
  if (successor_) co_return Introduction{.retiring = true};
  if (message.started) candidate.started = Clock::time_point(*message.started);
  if (under_way_ == nullptr) under_way_ = &candidate;
  if (auto turn = check_turn_of(candidate); !turn) co_return pass(turn);
  Channel& successor = candidate.link->channel();
  std::vector<int> lock(1, daemon_.lock.get());
  auto lending = lend(successor, LentLock(), std::move(lock));
  auto lent = co_await lending;
  if (!lent) co_return pass(lent);
  auto doors = co_await daemon_.control.lend_to(successor);
  if (!doors) co_return pass(doors);
  co_return Introduction{.session_ids = daemon_.sessions.table.ids_where(
                             [](const SupervisedSession& /*session*/) { return true; })};
}

Task<Result<bool>> Succession::answer(Candidate& candidate, BorrowExit message) {
  if (auto turn = check_turn_of(candidate); !turn) co_return pass(turn);
  const SupervisedSession* session = daemon_.sessions.table.find(message.session_id);
  if (session == nullptr) co_return false;
  LentExit exit{.proxy_url = session->proxy_url};
  std::vector<int> fds;
  for (const Exit& each : session->spare_exits) {
    exit.sockets.push_back(each.settings);
    fds.push_back(each.socket.get());
  }
  if (session->keeper) fds.push_back(session->keeper->descriptor());
  auto lending = lend(candidate.link->channel(), std::move(exit), std::move(fds));
  auto lent = co_await lending;
  if (!lent) co_return pass(lent);
  co_return true;
}

Task<> Succession::come_to_rest(Candidate& candidate) {
  daemon_.control.gate().close();
  co_await daemon_.control.gate().emptied();
  candidate.turn = co_await daemon_.sessions.lender.take_turn();
  retired_.prepare();
  daemon_.sessions.ending.gate().close();
  co_await daemon_.sessions.ending.gate().emptied();
}

Task<Result<HeldSessions>> Succession::answer(Candidate& candidate, HoldChanges /*message*/) {
  if (auto turn = check_turn_of(candidate); !turn) co_return pass(turn);
  candidate.is_holding = true;
  candidate.hold_began.notify();
  const bool rests = co_await within(resting_time, come_to_rest(candidate));
  if (!rests) co_return fail("a change that it has begun does not finish; try again");
  HeldSessions held{.has_approver = daemon_.questions.has_approver()};
  for (const auto& [id, session] : daemon_.sessions.table.open()) {
    if (daemon_.sessions.saver.is_behind(id)) {
      co_return fail("it has a change to the session {} that it cannot save", session.name);
    }
    held.policy_numbers.emplace(id, session.policy_number);
  }
  co_return held;
}

Task<Result<std::vector<SessionMemory>>> Succession::answer(Candidate& candidate,
                                                            PauseExits message) {
  if (auto turn = check_turn_of(candidate); !turn) co_return pass(turn);
  exits_paused_ = true;
  auto parts = co_await daemon_.sessions.proxy.call_all(message);
  if (!parts) co_return pass(parts);
  std::vector<SessionMemory> memories;
  for (auto& part : *parts) std::ranges::move(part, std::back_inserter(memories));
  co_return memories;
}

Task<Result<Done>> Succession::answer(Candidate& candidate, TakeCharge /*message*/) {
  if (successor_) {
    retired_.follow(candidate.link);
    co_return Done{};
  }
  if (auto turn = check_turn_of(candidate); !turn) co_return pass(turn);
  candidate.is_holding = false;
  last_turn_ = std::move(candidate.turn);
  under_way_ = nullptr;
  successor_ = candidate.link->pid();
  charge_taken_.notify();
  retired_.begin(candidate.link);
  co_return Done{};
}

}  // namespace postern

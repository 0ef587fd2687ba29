#include "app/sessions/policy_sender.hpp"

#include "proxy/io/process.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds broker_check_time{20};
// Of a broker that runs. Taking a precaution closes flows even if the change then fails.
constexpr std::chrono::seconds busy_broker_patience{1};

Task<> note_first_failure(Task<Result<>> task, Result<>& first) {
  auto done = co_await task;
  if (first) first = std::move(done);
}

}  // namespace

Task<Result<>> all_at_once(std::vector<Task<Result<>>> tasks) {
  Result<> first;
  Jobs running;
  for (auto& task : tasks) running.spawn(note_first_failure(std::move(task), first));
  co_await running.join();
  co_return first;
}

UpdatePolicy PolicySender::update_for(const SupervisedSession& session, Altered altered) const {
  PolicySettings policy = provisions_.terms_of(session).policy();
  HeldCredentials held = session.credentials;
  for (const Precaution& precaution : precautions_) {
    if (precaution.concerns(session)) precaution.take(session, policy, held);
  }
  UpdatePolicy message{session.id, std::move(policy), held.for_proxy(), session.saved_answers,
                       altered == Altered::only_rules};
  message.memory_limit = provisions_.config.daemon.session_memory.value_or(message.memory_limit);
  return message;
}

Task<> PolicySender::send_to_predecessors(std::string id) {
  const SupervisedSession* session = table_.find(id);
  if (session == nullptr || proxy_.predecessors().empty()) co_return;
  const UpdatePolicy message = update_for(*session, Altered::only_rules);
  co_await proxy_.predecessors().tell(message);
}

Task<Result<>> PolicySender::send(std::string id, Altered altered) {
  const SupervisedSession* session = table_.find(id);
  if (session == nullptr) co_return {};
  const UpdatePolicy message = update_for(*session, altered);
  const auto serial = ++table_.at(id).policies_sent;
  auto pending = proxy_.call(message);
  auto updated = co_await pending;
  if (!table_.is_open(id)) co_return {};
  table_.at(id).policies_numbered = std::max(table_.at(id).policies_numbered, serial);
  if (!updated) co_return pass(updated);
  table_.at(id).policy_number = updated->number;
  table_.publish("policy_updated", table_.at(id), {{"policy_number", updated->number}});
  co_return {};
}

Task<Result<>> PolicySender::send_all(const std::vector<std::string>& ids, Altered altered) {
  std::vector<Task<Result<>>> sendings;
  sendings.reserve(ids.size());
  for (const auto& id : ids) sendings.push_back(send(id, altered));
  return all_at_once(std::move(sendings));
}

Task<Result<>> PolicySender::enforce(std::vector<std::string> ids) {
  auto done = co_await send_all(ids, Altered::anything);
  for (const auto& id : ids) {
    auto stored = saver_.store_change(id, Durability::power);
    if (done) done = std::move(stored);
    co_await next_turn();
  }
  co_return done;
}

Task<Result<>> PolicySender::with_precaution(Precaution precaution, Task<Result<>> change) {
  Jobs watching;
  watching.spawn(take_when_broker_stalls(precaution));
  auto done = co_await change;
  watching.cancel();
  if (!precaution.is_linked()) co_return done;
  precaution.unlink();
  co_await send_policies(precaution);
  co_return done;
}

Task<> PolicySender::take_when_broker_stalls(Precaution& precaution) {
  const auto deadline = Clock::now() + busy_broker_patience;
  co_await sleep_for(broker_check_time);
  while (Clock::now() < deadline && !is_suspended(broker_pid_))
    co_await sleep_for(broker_check_time);
  precautions_.push_back(precaution);
  co_await send_policies(precaution);
}

Task<> PolicySender::send_policies(const Precaution& precaution) {
  // It fails only if the proxy is gone.
  for (const auto& id : table_.ids_where(precaution.concerns)) std::ignore = co_await send(id);
}

}  // namespace postern

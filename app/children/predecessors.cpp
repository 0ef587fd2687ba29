#include "app/children/predecessors.hpp"

#include <algorithm>

#include "app/output/output.hpp"
#include "proxy/io/process.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds predecessor_patience{5};
constexpr std::chrono::milliseconds predecessor_check_time{20};

}  // namespace

Predecessors::OpenCall::OpenCall(Predecessor& called) : called_(called) {
  if (called_.open_calls++ == 0) called_.last_heard = Clock::now();
  called_.called.notify();
}

Predecessors::OpenCall::~OpenCall() {
  --called_.open_calls;
  called_.last_heard = Clock::now();
}

void Predecessors::add(std::shared_ptr<DaemonLink> link) {
  const auto added = std::make_shared<Predecessor>();
  added->link = std::move(link);
  added->link->channel().on<ProxyNews>([this, weak = std::weak_ptr(added)](const ProxyNews& news) {
    if (const auto from = weak.lock()) take_news(*from, news);
  });
  all_.push_back(added);
  attending_.spawn(attend(added));
}

void Predecessors::forget_all() {
  attending_.cancel();
  restraining_.cancel();
  all_.clear();
  one_left_.notify();
}

Task<> Predecessors::all_gone() {
  while (!all_.empty()) co_await one_left_;
}

void Predecessors::take_news(Predecessor& from, const ProxyNews& news) {
  const auto id = from_json<std::string>(json_member(news.body, "id")).value_or("");
  if (news.kind == Question::type) {
    // One that was passed along before is announced again by the daemon that has it.
    const bool is_known = has_question(id);
    for (const Ref& each : all_) each->questions.erase(id);
    from.questions.insert(id);
    if (is_known) return;
  }
  if (news.kind == QuestionClosed::type) from.questions.erase(id);
  hear_(news);
}

Predecessors::Ref Predecessors::asker_of(const std::string& question_id) const {
  const auto found = std::ranges::find_if(
      all_, [&question_id](const Ref& each) { return each->questions.contains(question_id); });
  return found == all_.end() ? nullptr : *found;
}

Task<Result<AnswerOutcome>> Predecessors::alongside(Task<Result<AnswerOutcome>> own,
                                                    AnswerQuestion message) {
  const Ref asker = asker_of(message.question_id);
  if (asker) {
    const OpenCall owed(*asker);
    co_return co_await asker->link->channel().call(message);
  }
  auto outcome = co_await own;
  co_await restraining_.join();
  co_return outcome;
}

void Predecessors::restrain(const std::string& session_id, const OwnAnswers& restraints) {
  if (all_.empty()) return;
  json::object memory;
  memory["answers"].emplace_array().push_back(to_json(restraints));
  restraining_.spawn(pass_down({session_id, std::move(memory)}));
}

Task<> Predecessors::pass_down(SessionLearned message) {
  co_await tell(std::move(message));
}

// The rest is in the ledger that they share, where whoever looked last has seen the most.
void Predecessors::merge(SessionUsage& own, const SessionUsage& theirs) {
  own.connections += theirs.connections;
  own.flows += theirs.flows;
  const auto raise = [](std::uint64_t& count, std::uint64_t seen) {
    count = std::max(count, seen);
  };
  raise(own.uploaded, theirs.uploaded);
  own.tokens = larger_of_each(own.tokens, theirs.tokens);
  raise(own.lifetime.downloaded, theirs.lifetime.downloaded);
  raise(own.lifetime.allowed, theirs.lifetime.allowed);
  raise(own.lifetime.refused, theirs.lifetime.refused);
  for (const auto& [code, count] : theirs.lifetime.decisions)
    raise(own.lifetime.decisions[code], count);
}

void Predecessors::merge(SessionSummary& own, const SessionSummary& theirs) {
  merge(own.usage, theirs.usage);
}

void Predecessors::merge(Withdrawal& own, const Withdrawal& theirs) {
  if (!own.failure) own.failure = theirs.failure;
}

Task<> Predecessors::attend(Ref predecessor) {
  co_await unless(predecessor->link->channel().closed(), kill_when_stuck(*predecessor));
  std::erase(all_, predecessor);
  for (const auto& id : predecessor->questions) {
    hear_({std::string(QuestionClosed::type), to_json(QuestionClosed{id})});
  }
  one_left_.notify();
}

Task<> Predecessors::kill_when_stuck(Predecessor& predecessor) {
  const DaemonLink& process = *predecessor.link;
  const auto is_stuck = [&] {
    return predecessor.open_calls > 0 &&
           (Clock::now() > predecessor.last_heard + predecessor_patience ||
            is_suspended(process.pid()));
  };
  while (!is_stuck()) {
    while (predecessor.open_calls == 0) co_await predecessor.called;
    co_await sleep_for(predecessor_check_time);
  }
  warn(fmt::format("the daemon {} does not follow a change, so its last flows are cut",
                   process.pid()));
  process.kill();
  co_await forever();
}

}  // namespace postern

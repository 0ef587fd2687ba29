#include "app/children/proxy_workers.hpp"

#include <sched.h>

#include <algorithm>

#include "app/output/output.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/broker_messages.hpp"

namespace postern {

std::size_t usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) != 0) return CPU_SETSIZE;  // even more than that
  return static_cast<std::size_t>(CPU_COUNT(&cores));
}

ProxyWorkers::ProxyWorkers(Channel& first, Channel& broker, std::size_t most)
    : broker_(broker), most_(most) {
  enlist(first);
}

void ProxyWorkers::enlist(Channel& channel) {
  workers_.push_back({&channel});
  for (const auto& listener : listeners_) listener(channel);
  watching_.spawn(note_failure(channel));
}

std::vector<Channel*> ProxyWorkers::channels() const {
  std::vector<Channel*> all;
  all.reserve(workers_.size());
  for (const Worker& worker : workers_) all.push_back(worker.channel);
  return all;
}

void ProxyWorkers::listen(std::function<void(Channel&)> listener) {
  for (const Worker& worker : workers_) listener(*worker.channel);
  listeners_.push_back(std::move(listener));
}

Task<> ProxyWorkers::note_failure(Channel& channel) {
  failure_ = co_await channel.closed();
  failed_.notify();
}

Task<Error> ProxyWorkers::failure() {
  while (!failure_) co_await failed_;
  co_return *failure_;
}

Task<Result<>> ProxyWorkers::configure(ConfigureProxy settings) {
  settings.own_sockets = std::move(settings_.own_sockets);
  settings_ = std::move(settings);
  auto done = co_await call_all(settings_);
  if (!done) co_return pass(done);
  co_await share_network();
  co_return {};
}

Task<> ProxyWorkers::share_network() {
  if (predecessors_.empty()) co_return;
  const FollowNetwork message{settings_.network, settings_.own_sockets};
  co_await predecessors_.tell(message);
}

Task<Result<>> ProxyWorkers::follow(FollowNetwork successors) {
  ConfigureProxy settings = settings_;
  settings.network = std::move(successors.network);
  settings_.own_sockets = std::move(successors.own_sockets);
  return configure(std::move(settings));
}

void ProxyWorkers::add_predecessor(std::shared_ptr<DaemonLink> link) {
  for (const auto& listener : listeners_) listener(link->channel());
  predecessors_.add(std::move(link));
}

void ProxyWorkers::hear(const ProxyNews& news) {
  if (diversion_) return diversion_(news);
  const auto found = news_handlers_.find(news.kind);
  if (found != news_handlers_.end()) found->second(news.body);
}

void ProxyWorkers::change_own_sockets(const std::vector<Endpoint>& added,
                                      const std::vector<Endpoint>& removed) {
  if (added.empty() && removed.empty()) return;
  change_endpoints(settings_.own_sockets, added, removed);
  const ChangeOwnSockets change{added, removed};
  for (const Worker& worker : workers_) worker.channel->notify(change);
  predecessors_.notify(change);
}

Task<> ProxyWorkers::place(std::string session_id) {
  const auto least_used = [this] {
    return std::ranges::min_element(workers_, {}, &Worker::sessions);
  };
  if (least_used()->sessions > 0 && workers_.size() < most_) {
    auto started = co_await start_another();
    if (!started) {
      most_ = workers_.size();
      warn(fmt::format("{}; going on with {} worker threads", started.error().message, most_));
    }
  }
  Worker& worker = *least_used();
  ++worker.sessions;
  by_session_[std::move(session_id)] = &worker;
}

void ProxyWorkers::release(const std::string& session_id) {
  const auto placed = by_session_.extract(session_id);
  if (!placed.empty()) --placed.mapped()->sessions;
}

ProxyWorkers::Worker& ProxyWorkers::worker_of(const std::string& session_id) {
  const auto placed = by_session_.find(session_id);
  return placed == by_session_.end() ? workers_.front() : *placed->second;
}

Channel& ProxyWorkers::of(const std::string& session_id) {
  return *worker_of(session_id).channel;
}

Result<> ProxyWorkers::define_rule_sets(const std::vector<SharedRules>& sets) {
  for (Worker& worker : workers_) {
    if (auto defined = worker.rule_sets.define(sets); !defined) return defined;
  }
  return {};
}

void ProxyWorkers::drop_unused_rule_sets() {
  for (Worker& worker : workers_) worker.rule_sets.drop_unused();
}

Task<Result<>> ProxyWorkers::start_another() {
  auto to_supervisor = socket_pair();
  if (!to_supervisor) co_return pass(to_supervisor);
  auto to_broker = socket_pair();
  if (!to_broker) co_return pass(to_broker);

  Descriptors brokers_end;
  brokers_end.push_back(std::move(to_broker->first));
  const MeetWorker meeting;
  auto meet = broker_.call(meeting, std::move(brokers_end));
  auto met = co_await meet;
  if (!met) co_return pass(met);

  Descriptors workers_ends;
  workers_ends.push_back(std::move(to_supervisor->second));
  workers_ends.push_back(std::move(to_broker->second));
  const StartWorker starting;
  auto start = workers_.front().channel->call(starting, std::move(workers_ends));
  auto started = co_await start;
  if (!started) co_return pass(started);

  Channel& channel = later_channels_.emplace_back(std::move(to_supervisor->first), "the proxy");
  auto configured = co_await channel.call(settings_);
  if (!configured) co_return pass(configured);
  enlist(channel);
  co_return {};
}

}  // namespace postern

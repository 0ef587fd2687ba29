#include "app/control/watchdog.hpp"

#include <algorithm>

namespace postern {
namespace {

// Counted as they pass, so that a supervisor which was itself stopped blames nobody.
constexpr int seconds_until_stuck = 5;
// Kubernetes gives a probe one second by default, and Prometheus a scrape ten.
constexpr std::chrono::milliseconds health_patience{500};
constexpr std::chrono::seconds figures_patience{2};

void add_use(ResourceUse& sum, const ResourceUse& part) {
  sum.held += part.held;
  sum.overhead = std::max(sum.overhead, part.overhead);
  // The first worker's, which is never yet to be configured.
  if (sum.bound == 0) sum.bound = part.bound;
}

void add_figures(WorkerFigures& sum, const WorkerFigures& part) {
  add_counts(sum.decisions, part.decisions);
  add_counts(sum.failures, part.failures);
  add_counts(sum.replies, part.replies);
  sum.bytes_out += part.bytes_out;
  sum.bytes_in += part.bytes_in;
  sum.tokens += part.tokens;
  sum.audit_outages += part.audit_outages;
  sum.audit_lost_records += part.audit_lost_records;
  sum.connections += part.connections;
  sum.flows += part.flows;
  sum.latencies.add(part.latencies);
  add_use(sum.memory, part.memory);
  add_use(sum.descriptors, part.descriptors);
  add_use(sum.lookups, part.lookups);
  // They share one disk.
  if (sum.audit_disk_bytes == 0 ||
      (part.audit_disk_bytes != 0 && part.audit_disk_free_bytes < sum.audit_disk_free_bytes)) {
    sum.audit_disk_bytes = part.audit_disk_bytes;
    sum.audit_disk_free_bytes = part.audit_disk_free_bytes;
  }
}

}  // namespace

Watchdog::Watchdog(ProxyWorkers& proxy, Channel& broker) : proxy_(proxy), broker_(broker) {
  jobs_.spawn(keep_asking());
}

Task<> Watchdog::keep_asking() {
  while (true) {
    co_await sleep_for(std::chrono::seconds(1));
    for (Watched& worker : workers_) {
      if (worker.answered < round_) ++worker.silent_seconds;
    }
    begin_round();
    if (broker_silent_seconds_) {
      ++*broker_silent_seconds_;
    } else {
      broker_silent_seconds_ = 0;
      jobs_.spawn(ask_broker());
    }
  }
}

std::uint64_t Watchdog::begin_round() {
  const auto channels = proxy_.channels();
  for (std::size_t at = workers_.size(); at < channels.size(); ++at) {
    jobs_.spawn(follow(*channels[at], workers_.emplace_back()));
  }
  asked_.notify();
  return ++round_;
}

Task<> Watchdog::follow(Channel& channel, Watched& worker) {
  while (true) {
    while (worker.answered == round_) co_await asked_;
    const auto round = round_;
    const CheckWorker question{round_with_figures_ > worker.answered};
    const auto began = Clock::now();
    auto report = co_await channel.call(question);
    // A worker that has died takes the daemon with it.
    if (report) {
      worker.audit_is_writable = report->audit_is_writable;
      if (auto& figures = report->figures) worker.figures = std::move(*figures);
      if (!question.with_figures) worker_delay_.observe(Clock::now() - began);
    }
    worker.answered = round;
    worker.silent_seconds = 0;
    answered_.notify();
  }
}

Task<> Watchdog::ask_broker() {
  const CheckBroker question;
  std::ignore = co_await broker_.call(question);
  broker_silent_seconds_.reset();
}

Task<> Watchdog::answers_to(std::uint64_t round) {
  const auto is_awaited = [round](const Watched& worker) {
    return worker.answered < round && worker.silent_seconds < seconds_until_stuck;
  };
  while (std::ranges::any_of(workers_, is_awaited)) co_await answered_;
}

Task<> Watchdog::refresh_health() {
  co_await within(health_patience, answers_to(begin_round()));
}

Task<> Watchdog::refresh_figures() {
  round_with_figures_ = begin_round();
  co_await within(figures_patience, answers_to(round_with_figures_));
}

bool Watchdog::audit_is_writable() const {
  return std::ranges::all_of(workers_, &Watched::audit_is_writable);
}

bool Watchdog::broker_is_stuck() const {
  return broker_silent_seconds_ >= seconds_until_stuck;
}

std::size_t Watchdog::stuck_workers() const {
  return static_cast<std::size_t>(std::ranges::count_if(workers_, [](const Watched& worker) {
    return worker.silent_seconds >= seconds_until_stuck;
  }));
}

WorkerFigures Watchdog::figures() const {
  WorkerFigures sum;
  for (const Watched& worker : workers_) add_figures(sum, worker.figures);
  return sum;
}

}  // namespace postern

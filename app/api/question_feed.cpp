#include "app/api/question_feed.hpp"

#include <sys/inotify.h>

#include <algorithm>
#include <array>

namespace postern {
namespace {

// Covers a stream that was dropped, and a host that has run out of inotify instances.
constexpr std::chrono::seconds search_interval{1};

Task<> directory_changed(int inotify) {
  if (inotify < 0) co_await forever();
  Watch watch(inotify);
  std::array<char, 4096> events{};
  while (::read(inotify, events.data(), events.size()) <= 0) co_await watch.readable();
}

}  // namespace

Result<std::unique_ptr<QuestionFeed>> QuestionFeed::start(const StateDirectory& state) {
  auto announcement = state.announce_watcher();
  if (!announcement) return pass(announcement);
  UniqueFd inotify(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (inotify) ::inotify_add_watch(inotify.get(), state.control().c_str(), IN_MOVED_TO);
  return std::make_unique<QuestionFeed>(state, std::move(*announcement), std::move(inotify));
}

QuestionFeed::QuestionFeed(const StateDirectory& state, UniqueFd announcement, UniqueFd inotify)
    : state_(state), announcement_(std::move(announcement)), inotify_(std::move(inotify)) {
  connect_to_new_processes();
  jobs_.spawn(find_processes());
}

void QuestionFeed::connect_to_new_processes() {
  for (ControlClient& process : ControlClient::all(state_)) {
    if (!followed_.insert(process.socket()).second) continue;
    connecting_.insert(process.socket());
    jobs_.spawn(follow(std::move(process)));
  }
}

Task<> QuestionFeed::find_processes() {
  while (true) {
    co_await within(search_interval, directory_changed(inotify_.get()));
    connect_to_new_processes();
  }
}

Task<> QuestionFeed::follow(ControlClient process) {
  const ControlClient::EventHandler handler = [&](std::string_view event, const json::value& data) {
    take_event(process, event, data);
  };
  co_await process.watch_as_approver(handler);
  const auto is_its = [&](const Entry& entry) {
    return entry.process.socket() == process.socket();
  };
  std::erase_if(waiting_, is_its);
  std::erase_if(given_out_, is_its);
  followed_.erase(process.socket());
  connecting_.erase(process.socket());
  changed_.notify();
}

void QuestionFeed::take_event(const ControlClient& process, std::string_view event,
                              const json::value& data) {
  if (event == "ready") {
    connecting_.erase(process.socket());
  } else if (event == "question") {
    const auto question = from_json<api::Question>(data);
    const auto is_it = [&](const Entry& entry) { return entry.question.id == question->id; };
    // A successor repeats the open ones.
    if (question && std::ranges::none_of(waiting_, is_it) &&
        std::ranges::none_of(given_out_, is_it)) {
      waiting_.push_back({process, *question});
    }
  } else if (const auto gone = from_json<api::QuestionClosed>(data);
             gone && event == "question_closed") {
    const auto is_it = [&](const Entry& entry) { return entry.question.id == gone->id; };
    std::erase_if(waiting_, is_it);
    std::erase_if(given_out_, is_it);
  }
  changed_.notify();
}

Task<> QuestionFeed::connected() {
  while (!connecting_.empty()) co_await changed_;
}

Task<QuestionFeed::Entry> QuestionFeed::next() {
  while (waiting_.empty()) co_await changed_;
  given_out_.push_back(std::move(waiting_.front()));
  waiting_.erase(waiting_.begin());
  co_return given_out_.back();
}

Task<> QuestionFeed::closed(std::string id) {
  const auto is_it = [&id](const Entry& entry) { return entry.question.id == id; };
  while (std::ranges::any_of(given_out_, is_it)) co_await changed_;
}

}  // namespace postern

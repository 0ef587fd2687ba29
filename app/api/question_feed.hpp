// The open questions of every process of a state directory, those that start later included.
#pragma once

#include <set>

#include "app/api/client.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

// While this lives, each of those processes has an approver.
class QuestionFeed {
 public:
  struct Entry {
    ControlClient process;
    api::Question question;
  };

  static Result<std::unique_ptr<QuestionFeed>> start(const StateDirectory& state);
  QuestionFeed(const StateDirectory& state, UniqueFd announcement, UniqueFd inotify);

  // Finishes once the processes that it has found count it as an approver.
  Task<> connected();
  // The oldest open question that has not been given out yet.
  Task<Entry> next();
  // How many of those there are.
  std::size_t waiting() const { return waiting_.size(); }
  // Finishes when that question is no longer open.
  Task<> closed(std::string id);

 private:
  void connect_to_new_processes();
  Task<> find_processes();
  Task<> follow(ControlClient process);
  void take_event(const ControlClient& process, std::string_view event, const json::value& data);

  const StateDirectory& state_;
  UniqueFd announcement_;
  UniqueFd inotify_;
  std::set<std::filesystem::path> followed_;
  std::set<std::filesystem::path> connecting_;
  std::vector<Entry> waiting_;
  std::vector<Entry> given_out_;
  Signal changed_;
  Jobs jobs_;
};

}  // namespace postern

// Which sessions there are: the open ones, and the stored ones that have not come back.
//
// A session may change or end during any wait, so a task that waits keeps its id and looks it up
// again, and leaves its state fit to send at every moment.
#pragma once

#include "app/sessions/session_events.hpp"
#include "app/state/supervised_session.hpp"

namespace postern {

std::unexpected<Error> no_session(std::string_view id);

class SessionTable {
 public:
  // By id. A failed one is shared, since it may be ended while it is being tried again.
  using Open = std::map<std::string, SupervisedSession>;
  using Failed = std::map<std::string, std::shared_ptr<FailedSession>>;

  Open& open() { return open_; }
  const Open& open() const { return open_; }
  Failed& failed() { return failed_; }
  const Failed& failed() const { return failed_; }

  bool is_open(const std::string& id) const { return open_.contains(id); }
  SupervisedSession& at(const std::string& id) { return open_.at(id); }
  const SupervisedSession* find(const std::string& id) const;
  const SupervisedSession* find_by_name(std::string_view name) const;
  const FailedSession* find_failed(std::string_view id_or_name) const;
  std::vector<std::string> ids_where(
      const std::function<bool(const SupervisedSession&)>& chosen) const;

  // The open and the failed ones after that id, in order of id, for as long as `visit` says true.
  using Visitor = std::function<bool(const SupervisedSession&, const Error* failure)>;
  void visit_after(const std::string& id, const Visitor& visit) const;

  // From then on no session opens.
  void close() { closing_ = true; }
  bool is_closing() const { return closing_; }

  SessionEvents& events() { return events_; }
  // Adds the time, and which session it is.
  void publish(std::string_view event, const SupervisedSession& session, json::object data) const;

 private:
  SessionEvents events_;
  Open open_;
  Failed failed_;
  bool closing_ = false;
};

}  // namespace postern

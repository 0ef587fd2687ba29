// The proxy's worker threads, as the supervisor sees them. Each has a channel of its own, and a
// session stays on one for life. After a takeover, predecessors have some of its flows too.
#pragma once

#include "app/children/predecessors.hpp"

namespace postern {

// The cores that this process may run on.
std::size_t usable_cores();

class ProxyWorkers {
 public:
  // The proxy starts with one worker, and gets up to `most` as sessions need them.
  ProxyWorkers(Channel& first, Channel& broker, std::size_t most);

  std::size_t count() const { return workers_.size(); }
  // The oldest first.
  std::vector<Channel*> channels() const;

  // No call of these two may overlap another, or one that adds own sockets.
  Task<Result<>> configure(ConfigureProxy settings);
  // Gives a new session a worker with none, or else the one with the fewest.
  Task<> place(std::string session_id);

  void release(const std::string& session_id);
  // Postern's listeners on the host, which no sandbox may reach. They outlast `configure`.
  void change_own_sockets(const std::vector<Endpoint>& added, const std::vector<Endpoint>& removed);

  // Finishes when any worker has died, or has broken the rules of its channel.
  Task<Error> failure();

  // A session that is not open gets the first, which will say so.
  Channel& of(const std::string& session_id);

  template <class Message>
  Task<Result<typename Message::Reply>> call(const Message& message) {
    return call_for(message.session_id, message);
  }
  template <class Message>
  Task<Result<typename Message::Reply>> call_for(const std::string& session_id,
                                                 const Message& message) {
    auto own = worker_of(session_id).rule_sets.call(message);
    if constexpr (Predecessors::passes_on<Message>) {
      if (!predecessors_.empty()) return predecessors_.alongside(std::move(own), message);
    }
    return own;
  }

  Task<Result<SessionState>> call(const OpenSession& message, Descriptors fds) {
    return worker_of(message.id).rule_sets.call(message, std::move(fds));
  }
  // Sends these to every worker now, so that no session waits for them.
  Result<> define_rule_sets(const std::vector<SharedRules>& sets);
  // Has the workers let go of the sets that nothing in this process holds any more.
  void drop_unused_rule_sets();

  // Asks all at once.
  template <class Message>
  Task<Result<std::vector<typename Message::Reply>>> call_all(Message message) {
    Result<std::vector<typename Message::Reply>> replies;
    Jobs calls;
    for (Worker& worker : workers_) calls.spawn(collect(worker.channel->call(message), replies));
    co_await calls.join();
    co_return replies;
  }

  // As `Channel`'s, for later workers too.
  template <class Message>
  void on(std::function<void(Message)> handler) {
    news_handlers_[Message::type] = [handler = std::move(handler)](const json::value& body) {
      if (auto message = from_json<Message>(body)) handler(std::move(*message));
    };
    listen([this](Channel& channel) {
      channel.on<Message>(
          [this](const Message& message) { hear({std::string(Message::type), to_json(message)}); });
    });
  }
  template <class Message>
  void serve(std::function<Task<Result<typename Message::Reply>>(Message, Descriptors)> handler) {
    listen([handler = std::move(handler)](Channel& channel) { channel.serve<Message>(handler); });
  }

  Predecessors& predecessors() { return predecessors_; }
  // The handlers of `on` and `serve` are for its proxy too.
  void add_predecessor(std::shared_ptr<DaemonLink> link);
  // Gives it to the handler of `on`, or to the diversion if there is one.
  void hear(const ProxyNews& news);
  void divert_news(std::function<void(ProxyNews)> diversion) { diversion_ = std::move(diversion); }
  // Has the predecessors follow this daemon's network settings.
  Task<> share_network();
  Task<Result<>> follow(FollowNetwork successors);

 private:
  struct Worker {
    Channel* channel;
    RuleSetSender rule_sets{*channel};
    std::size_t sessions = 0;
  };

  template <class Reply>
  static Task<> collect(Task<Result<Reply>> pending, Result<std::vector<Reply>>& replies) {
    auto reply = co_await pending;
    if (!replies) co_return;
    if (reply) {
      replies->push_back(std::move(*reply));
    } else {
      replies = pass(reply);
    }
  }

  Worker& worker_of(const std::string& session_id);
  void listen(std::function<void(Channel&)> listener);
  void enlist(Channel& channel);
  Task<Result<>> start_another();
  Task<> note_failure(Channel& channel);

  Channel& broker_;
  std::size_t most_;
  ConfigureProxy settings_;  // for the next worker
  std::vector<std::function<void(Channel&)>> listeners_;
  std::map<std::string_view, std::function<void(const json::value&)>> news_handlers_;
  std::function<void(ProxyNews)> diversion_;
  Predecessors predecessors_{[this](const ProxyNews& news) { hear(news); }};
  std::list<Channel> later_channels_;
  std::list<Worker> workers_;
  std::map<std::string, Worker*> by_session_;
  std::optional<Error> failure_;
  Signal failed_;
  Jobs watching_;
};

}  // namespace postern

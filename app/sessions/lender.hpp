// Tells the broker which credentials it may lend to each session. Changes that need the broker take
// turns; those that only take something away wait for no turn.
#pragma once

#include "app/sessions/policy_sender.hpp"

namespace postern {

// What the broker has agreed to lend to one session.
struct Lending {
  std::map<std::string, std::string> placeholders;  // by credential
  std::set<std::string> of_tenant;
};

class Lender {
  struct EndTurn {
    void operator()(Lender* lender) const;
  };

 public:
  // The right to tell the broker what it may lend, and the proxy its settings.
  using Turn = std::unique_ptr<Lender, EndTurn>;

  Lender(SessionTable& table, const Provisions& provisions, PolicySender& sender,
         SessionSaver& saver, const StateDirectory& state, Channel& broker)
      : table_(table),
        provisions_(provisions),
        sender_(sender),
        saver_(saver),
        state_(state),
        broker_(broker) {}

  Task<Turn> take_turn();
  // In turn. What `terms` refer to need last only until it first waits.
  Task<Result<Lending>> ask(Terms terms, bool check_sources);
  // Enables as much of it as the session may have now. Says whether there is something to store.
  bool take_up(SupervisedSession& session, const Lending& lending) const;
  // In turn. Asks, takes up, and tells the proxy.
  Task<Result<>> renew(std::string id);

  // Ends, in a later turn, the leases of what these sessions have lost. The proxy asks for it no
  // more, so nothing need wait for that.
  void take_back(std::vector<std::string> ids) { jobs_.spawn(bring_in_step(std::move(ids))); }
  Task<> end_leases(std::string id);

 private:
  Task<> bring_in_step(std::vector<std::string> ids);

  SessionTable& table_;
  const Provisions& provisions_;
  PolicySender& sender_;
  SessionSaver& saver_;
  const StateDirectory& state_;
  Channel& broker_;
  bool turn_taken_ = false;
  Signal turn_ended_;
  Jobs jobs_;
};

}  // namespace postern

// A policy in a message names its shared rule sets by digest. These two classes, one at each end of
// a channel, see to it that each set has gone ahead, once.
#pragma once

#include "proxy/io/channel.hpp"
#include "proxy/policy/sets/sharing.hpp"
#include "proxy/policy/settings_json.hpp"

namespace postern {

struct DefineRuleSet {
  static constexpr std::string_view type = "define_rule_set";
  std::string digest;
  json::value content;  // a `RuleSetContent`
};
BOOST_DESCRIBE_STRUCT(DefineRuleSet, (), (digest, content))

// No later message names it, unless it is defined again. Policies that have it keep it.
struct DropRuleSet {
  static constexpr std::string_view type = "drop_rule_set";
  std::string digest;
};
BOOST_DESCRIBE_STRUCT(DropRuleSet, (), (digest))

// A set stays defined at the other end for as long as anything in this process holds it. So the
// config's sets stay while there is no session, and the next one costs nothing.
class RuleSetSender {
 public:
  explicit RuleSetSender(Channel& channel) : channel_(channel) {}

  // As `Channel::call`, and if the message has a `policy`, its sets go ahead.
  template <class Message>
  Task<Result<typename Message::Reply>> call(const Message& message, Descriptors fds = {}) {
    auto pending = channel_.call(message, std::move(fds));
    if constexpr (requires { sets_of(message.policy); }) {
      return after_defining(sets_of(message.policy), std::move(pending));
    } else {
      return pending;
    }
  }

  // Sends those that the other end lacks, and drops those that nothing holds any more.
  Result<> define(const std::vector<SharedRules>& sets);
  void drop_unused();

 private:
  // A call is sent when it is awaited, so nothing can come between the sets and it.
  template <class Reply>
  Task<Result<Reply>> after_defining(std::vector<SharedRules> sets, Task<Result<Reply>> pending) {
    if (auto defined = define(sets); !defined) co_return pass(defined);
    co_return co_await pending;
  }

  Channel& channel_;
  std::map<std::string, std::weak_ptr<const RuleSet>> defined_;  // by digest
};

// A set that it can't read whole, as may come from a later release, stays unknown.
class RuleSetReceiver {
 public:
  explicit RuleSetReceiver(Channel& channel);
  RuleSetReceiver(const RuleSetReceiver&) = delete;
  RuleSetReceiver& operator=(const RuleSetReceiver&) = delete;

  // Gives a policy that has arrived its sets. Call it in the task that handles the message, before
  // that first waits: earlier, a definition may not have been taken, and later, a drop may have.
  Result<> resolve(PolicySettings& policy) const;

  std::size_t size() const { return sets_.size(); }

 private:
  std::map<std::string, std::shared_ptr<const RuleSet>> sets_;  // by digest
};

}  // namespace postern

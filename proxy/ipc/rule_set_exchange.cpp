#include "proxy/ipc/rule_set_exchange.hpp"

#include "proxy/core/text.hpp"

namespace postern {

Result<> RuleSetSender::define(const std::vector<SharedRules>& sets) {
  Result<> done;
  for (const SharedRules& shared : sets) {
    if (defined_.contains(shared.digest) ||
        channel_.notify_if_it_fits(DefineRuleSet{shared.digest, to_json(shared->content())})) {
      // A reload makes an equal set anew, and the earlier one is about to go.
      defined_.insert_or_assign(shared.digest, shared.set);
    } else {
      done = fail("a list of {} rules is too large to send; put plain hosts into `deny_lists`",
                  shared->size());
    }
  }
  drop_unused();
  return done;
}

void RuleSetSender::drop_unused() {
  for (auto entry = defined_.begin(); entry != defined_.end();) {
    if (entry->second.expired()) {
      channel_.notify(DropRuleSet{entry->first});
      entry = defined_.erase(entry);
    } else {
      ++entry;
    }
  }
}

RuleSetReceiver::RuleSetReceiver(Channel& channel) {
  channel.on<DefineRuleSet>([this](const DefineRuleSet& message) {
    if (sets_.contains(message.digest)) return;
    auto content = from_json<RuleSetContent>(message.content);
    if (!content) return;
    auto shared = SharedRules::of(std::move(*content));
    if (shared.digest == message.digest) sets_.emplace(message.digest, std::move(shared.set));
  });
  channel.on<DropRuleSet>([this](const DropRuleSet& message) { sets_.erase(message.digest); });
}

Result<> RuleSetReceiver::resolve(PolicySettings& policy) const {
  for (SharedRules* shared : sets_named_by(policy)) {
    const auto found = sets_.find(shared->digest);
    if (found == sets_.end()) {
      return fail("the policy names the rule set {}, which is unknown",
                  printable(shared->digest, 64));
    }
    shared->set = found->second;
  }
  return {};
}

}  // namespace postern

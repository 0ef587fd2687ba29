#include "catch.hpp"
#include "policy/judge.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/rule_set_exchange.hpp"
#include "proxy/ipc/session_messages.hpp"

namespace postern {
namespace {

SharedRules denying(std::string_view host) {
  return SharedRules::of({RuleList::deny, {rule(host)}});
}

struct Link {
  explicit Link(std::pair<UniqueFd, UniqueFd> ends = socket_pair().value())
      : near(std::move(ends.first), "the worker"), far(std::move(ends.second), "the supervisor") {
    far.serve<UpdatePolicy>([this](UpdatePolicy message, const Descriptors& /*fds*/) {
      return take(std::move(message));
    });
  }

  Task<Result<PolicyNumber>> take(UpdatePolicy message) {
    if (auto known = receiver.resolve(message.policy); !known) co_return pass(known);
    taken.push_back(std::move(message.policy));
    co_return PolicyNumber{taken.size()};
  }

  std::string finish(Task<Result<PolicyNumber>> pending) {
    const auto reply = loop.run(std::move(pending));
    return reply ? "taken" : reply.error().message;
  }
  std::string send(std::vector<SharedRules> sets) {
    return finish(sender.call(UpdatePolicy{"s", {.shared = std::move(sets)}}));
  }

  Loop loop;
  Channel near;
  Channel far;
  RuleSetSender sender{near};
  RuleSetReceiver receiver{far};
  std::vector<PolicySettings> taken;
};

TEST_CASE("policies share one copy of a set, which stays while the sender has it") {
  Link link;
  auto set = denying("a.test");
  CHECK(link.send({set}) == "taken");
  CHECK(link.send({}) == "taken");
  set = denying("a.test");  // as a reload makes it
  CHECK(link.send({set}) == "taken");
  CHECK(link.taken[0].shared[0].set == link.taken[2].shared[0].set);

  set = denying("b.test");
  CHECK(link.send({set}) == "taken");
  CHECK(link.receiver.size() == 1);
  CHECK(Judge(link.taken[0])("a.test:443") == "denied_by_rule");
  CHECK(Judge(link.taken[3])("b.test:443") == "denied_by_rule");

  set = {};
  CHECK(link.send({}) == "taken");
  CHECK(link.receiver.size() == 0);
  CHECK(link.send({denying("a.test")}) == "taken");
}

TEST_CASE("a call that is overtaken still has its set") {
  Link link;
  auto first = link.sender.call(UpdatePolicy{"s", {.shared = {denying("a.test")}}});
  CHECK(link.send({denying("b.test")}) == "taken");
  const auto outcome = link.finish(std::move(first));
  CHECK(outcome == "taken");
}

TEST_CASE("a set that is unknown, or can't be read whole, fails only its call") {
  Link link;
  const auto set = denying("a.test");
  const auto send_unprepared = [&link](const std::string& digest) {
    return link.finish(link.near.call(UpdatePolicy{"s", {.shared = {{digest}}}}));
  };
  CHECK(send_unprepared(set.digest).contains("unknown"));

  link.near.notify(DefineRuleSet{set.digest, "no set"});
  CHECK(send_unprepared(set.digest).contains("unknown"));

  json::value later = to_json(set->content());
  later.as_object()["of_a_later_release"] = true;
  const auto digest = to_hex(digest_of_settings(later));
  link.near.notify(DefineRuleSet{digest, later});
  CHECK(send_unprepared(digest).contains("unknown"));

  link.near.notify(DropRuleSet{"never defined"});
  CHECK(link.taken.empty());
  CHECK(link.send({set}) == "taken");
}

}  // namespace
}  // namespace postern

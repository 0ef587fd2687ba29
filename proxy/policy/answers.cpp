#include "proxy/policy/answers.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/kinship.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {
namespace {

template <class Test>
void move_answers(std::vector<Rule>& from, const Test& chosen, std::vector<Rule>& to) {
  std::ranges::copy_if(from, std::back_inserter(to), chosen);
  std::erase_if(from, chosen);
}

bool shares_port(const Rule& rule, std::uint16_t port) {
  return std::ranges::any_of(rule.host.allowed_ports(),
                             [port](PortRange ports) { return ports.contains(port); });
}

bool lies_below(const Rule& part, const Rule& wildcard) {
  return wildcard.host.wildcard &&
         std::ranges::any_of(wildcard.host.allowed_ports(), [&](PortRange ports) {
           return shares_port(part, ports.first) &&
                  allows_destination(wildcard, {part.host.host, ports.first});
         });
}

bool overrides_whole(const Rule& allow, const Rule& answer) {
  return std::ranges::any_of(answer.host.allowed_ports(), [&](PortRange ports) {
    if (answer.host.wildcard && allow.host.host == answer.host.host) {
      return allow.host.wildcard && shares_port(allow, ports.first);
    }
    return allows_destination(allow, {answer.host.host, ports.first});
  });
}

}  // namespace

void Answers::add_saved(Rule rule) {
  if (is_among(own_.set_aside, rule)) return;
  std::erase(own_.hosts, rule);
  saved_.push_back(std::move(rule));
}

void Answers::forget_saved() {
  saved_.clear();
}

Rule Answers::approve(const Ask& ask, bool read_only, bool siblings) {
  Rule rule = ask.proposal;
  if (const auto wider = siblings && ask.ask_rule.empty() ? siblings_of(rule.host) : std::nullopt) {
    rule.host = *wider;
    const Destination asked{ask.proposal.host.host, wider->allowed_ports().front().first};
    std::erase_if(own_.set_aside, [&](const Rule& part) {
      return lies_below(part, rule) && allows_destination(part, asked);
    });
  }
  if (read_only) {
    rule.protocol = Protocol::http;
    rule.methods = {"GET", "HEAD"};
    rule.websocket.reset();
    rule.body.reset();
    // GraphQL can be asked to write with GET.
    if (rule.actions) {
      std::erase_if(rule.actions->names, [](const auto& entry) {
        return entry.first != "fetch" && entry.first != "queries";
      });
    }
  }
  std::erase(own_.set_aside, rule);
  add_once(ask.ask_rule.empty() ? own_.hosts : own_.requests, rule);
  return rule;
}

void Answers::deny(const Ask& ask) {
  add_once(own_.denied, ask.proposal);
}

void Answers::merge(const OwnAnswers& given) {
  for (const Rule& rule : given.hosts) {
    std::erase(own_.set_aside, rule);
    if (!is_among(saved_, rule)) add_once(own_.hosts, rule);
  }
  for (const Rule& rule : given.requests) add_once(own_.requests, rule);
  for (const Rule& rule : given.denied) add_once(own_.denied, rule);
  for (const Rule& rule : given.set_aside) add_once(own_.set_aside, rule);
}

template <class Test>
std::vector<Rule> Answers::take_back_hosts(const Test& unwanted) {
  std::vector<Rule> taken;
  move_answers(saved_, unwanted, taken);
  for (const Rule& saved : taken) add_once(own_.set_aside, saved);
  move_answers(own_.hosts, unwanted, taken);
  return taken;
}

std::vector<Rule> Answers::forget(const Rule& given) {
  const auto is_named = [&given](const Rule& answer) { return names_answer(given, answer); };
  auto taken = take_back_hosts(is_named);
  move_answers(own_.requests, is_named, taken);
  move_answers(own_.denied, is_named, taken);
  return taken;
}

void Answers::yield_to(const RuleIndex& rules) {
  take_back_hosts([&rules](const Rule& answer) {
    return std::ranges::any_of(
        rules.find(answer.host.host, answer.host.wildcard), [&answer](const IndexedRule* entry) {
          return entry->list == RuleList::allow && overrides_whole(*entry->rule, answer);
        });
  });
  for (const auto* answers : {&saved_, &own_.hosts}) {
    for (const Rule& answer : *answers) {
      if (!answer.host.wildcard) continue;
      for (const auto* entry : rules.find_under(answer.host.host, RuleList::allow)) {
        if (lies_below(*entry->rule, answer))
          add_once(own_.set_aside, Rule{.host = entry->rule->host, .source = "answer"});
      }
    }
  }
}

bool Answers::reaches(const Rule& answer, const Destination& destination) const {
  if (!allows_destination(answer, destination)) return false;
  if (!answer.host.wildcard) return true;
  return is_same_site(answer.host.host, destination.host) &&
         std::ranges::none_of(own_.set_aside, [&](const Rule& part) {
           return lies_below(part, answer) && allows_destination(part, destination);
         });
}

std::optional<HostPattern> siblings_of(const HostPattern& host) {
  if (host.wildcard || host.host.name() == nullptr) return std::nullopt;
  const auto parent = Hostname::parse(split_once(host.host.name()->to_string(), '.').second);
  if (!parent || !is_same_site(Host(*parent), host.host)) return std::nullopt;
  return HostPattern{Host(*parent), true, host.port};
}

bool names_answer(const Rule& given, const Rule& answer) {
  if (describe(given) != given.host.to_string()) return describe(given) == describe(answer);
  if (given.host.host != answer.host.host || given.host.wildcard != answer.host.wildcard) {
    return false;
  }
  const auto is_given = [&given](PortRange ports) {
    return given.host.port.value_or(every_port).contains(ports);
  };
  return std::ranges::any_of(answer.host.allowed_ports(), is_given);
}

}  // namespace postern

#include <algorithm>

#include "proxy/policy/policy.hpp"

namespace postern {
namespace {

void add_answer_once(std::vector<Rule>& rules, const Rule& rule) {
  if (std::ranges::find(rules, rule) == rules.end()) rules.push_back(rule);
}

}  // namespace

void Answers::add_saved(Rule rule) {
  std::erase(approved_hosts_, rule);
  saved_.push_back(std::move(rule));
}

void Answers::forget_saved() {
  saved_.clear();
}

Rule Answers::approve(const Ask& ask, bool read_only) {
  Rule rule = ask.proposal;
  if (read_only) {
    rule.protocol = Protocol::http;
    rule.methods = {"GET", "HEAD"};
    rule.websocket.reset();
    // GraphQL can be asked to write with GET.
    if (rule.actions) {
      std::erase_if(rule.actions->names, [](const auto& entry) {
        return entry.first != "fetch" && entry.first != "queries";
      });
    }
  }
  add_answer_once(ask.ask_rule.empty() ? approved_hosts_ : approved_under_ask_rule_, rule);
  return rule;
}

void Answers::deny(const Ask& ask) {
  add_answer_once(denied_, ask.proposal);
}

}  // namespace postern

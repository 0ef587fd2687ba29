#include "proxy/policy/policy.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"
#include "proxy/policy/method.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/rule_index.hpp"

namespace postern {
namespace {

constexpr std::size_t max_quoted_request_bytes = 200;

bool lists_method(const Rule& rule, std::string_view method) {
  return rule.methods.empty() || std::ranges::find(rule.methods, method) != rule.methods.end();
}

// Some origins take `delete` for DELETE.
bool could_list_method(const Rule& rule, std::string_view method) {
  return rule.methods.empty() || std::ranges::any_of(rule.methods, [&](const std::string& listed) {
           return equals_ignoring_case(listed, method);
         });
}

bool allows_method(const Rule& rule, const Attempt& attempt) {
  return attempt.websocket ? allows_websocket(rule) : lists_method(rule, attempt.method);
}

// A WebSocket opens with GET, and can then upload as POST does.
bool catches_method(const Rule& rule, const Attempt& attempt) {
  return could_list_method(rule, attempt.method) ||
         (attempt.websocket && could_list_method(rule, "POST"));
}

// Whether a refusal may repeat this part of a request.
bool may_be_quoted(std::string_view text) {
  return text.size() <= max_quoted_request_bytes && !to_lower(text).contains("postern_placeholder");
}

// Whether an answer was given to this very question, or to one that lists its method.
bool answers_question(const Rule& answer, const Rule& proposal) {
  return answer.host == proposal.host && answer.protocol == proposal.protocol &&
         answer.paths == proposal.paths &&
         (allows_websocket(answer) || !allows_websocket(proposal)) &&
         (proposal.methods.empty() ? answer.methods.empty()
                                   : lists_method(answer, proposal.methods.front()));
}

}  // namespace

class Policy::Index {
 public:
  Index(PolicySettings given, const std::vector<CredentialScope>& enabled)
      : settings(std::move(given)) {
    for (const auto& scope : enabled) {
      credential_hosts.insert(credential_hosts.end(), scope.hosts.begin(), scope.hosts.end());
    }
    rules.add(settings.deny, RuleList::deny);
    rules.add(settings.ask, RuleList::ask);
    rules.add(settings.allow, RuleList::allow);
    rules.add(credential_hosts, RuleList::credential);
  }

  PolicySettings settings;
  std::vector<Rule> credential_hosts;
  RuleIndex rules;
};

// The judging of one attempt.
class Policy::Evaluation {
 public:
  Evaluation(const Index& index, const Attempt& attempt, const Answers& answers, Consent consent)
      : unlisted_(index.settings.unlisted),
        attempt_(attempt),
        destination_(attempt.destination),
        answers_(answers),
        consent_(consent),
        rules_(index.rules.find(attempt.destination.host)) {
    std::erase_if(rules_,
                  [&](const IndexedRule* entry) { return !entry->has_port(destination_.port); });
  }

  Decision of_connection() {
    const auto whole_host = [](const Rule& rule) { return !is_request_rule(rule); };
    if (const auto* deny = first(RuleList::deny, whole_host)) return denied_by(*deny);
    if (const auto* tunnel = tunnel_rule()) {
      protocol_ = tunnel->rule->protocol;
      if (const auto* ask = first(RuleList::ask)) return under_ask_rule(*ask);
      return grant(Reason::allowed, tunnel->text);
    }
    if (first(RuleList::allow) != nullptr || first(RuleList::ask) != nullptr) return Inspect{};
    auto decision = of_unlisted();
    if (std::holds_alternative<Refusal>(decision)) return decision;
    return Inspect{};
  }

  Decision of_request() {
    const auto catching = [this](const Rule& rule) { return catches(rule); };
    const auto undecided = [this](const Rule& rule) {
      return !rule.paths.empty() && catches_method(rule, attempt_) && path().is_unreadable();
    };
    if (const auto* deny = first(RuleList::deny, catching)) return denied_by(*deny);
    for (const auto list : {RuleList::deny, RuleList::ask}) {
      if (const auto* entry = first(list, undecided)) return ambiguous_under(*entry);
    }
    if (const auto* ask = first(RuleList::ask, catching)) return under_ask_rule(*ask);
    if (const auto* allow = covering_allow()) return grant(Reason::allowed, allow->text);
    if (const auto* narrow = first(RuleList::allow)) return outside_of(*narrow);
    return of_unlisted();
  }

 private:
  bool is_request() const { return !attempt_.method.empty(); }

  const PathReadings& path() {
    if (!path_) path_.emplace(attempt_.path);
    return *path_;
  }

  template <class Test>
  const IndexedRule* first(RuleList list, const Test& test) const {
    for (const auto* entry : rules_) {
      if (entry->list == list && test(*entry->rule)) return entry;
    }
    return nullptr;
  }

  const IndexedRule* first(RuleList list) const {
    return first(list, [](const Rule& /*rule*/) { return true; });
  }

  // As an allow rule or an answer must.
  bool covers(const Rule& rule) {
    return !is_request() || (allows_method(rule, attempt_) &&
                             (rule.paths.empty() || path().always_matches(rule.paths)));
  }

  // As an ask or a deny rule does.
  bool catches(const Rule& rule) {
    return catches_method(rule, attempt_) && (rule.paths.empty() || path().could_match(rule.paths));
  }

  const IndexedRule* covering_allow() {
    return first(RuleList::allow, [this](const Rule& rule) { return covers(rule); });
  }

  // The rule that leaves this connection uninspected, if one does. The rules with the nearest host
  // choose, and among them `tls` beats `tcp`, which beats the default.
  const IndexedRule* tunnel_rule() const {
    const IndexedRule* chosen = nullptr;
    for (const auto* entry : rules_) {
      const Rule& rule = *entry->rule;
      if (entry->list == RuleList::credential || is_request_rule(rule)) return nullptr;
      const bool tunnel = rule.protocol != Protocol::http;
      if (entry->list == RuleList::deny || (entry->list == RuleList::ask && !tunnel)) continue;
      if (chosen == nullptr || (tunnel && chosen->rule->protocol != Protocol::tls &&
                                chosen->rule->host.host == rule.host.host)) {
        chosen = entry;
      }
    }
    return chosen != nullptr && chosen->rule->protocol != Protocol::http ? chosen : nullptr;
  }

  // Only allow rules open addresses, whatever led to the grant.
  Grant grant(Reason reason, std::string rule) {
    Grant made(destination_);
    made.protocol_ = protocol_;
    made.reason_ = reason;
    made.rule_ = std::move(rule);
    const auto* literal = destination_.host.address();
    for (const auto* entry : rules_) {
      const auto& opened = entry->rule->addresses;
      if (entry->list != RuleList::allow || (opened.empty() && literal == nullptr)) continue;
      if (!covers(*entry->rule)) continue;
      made.addresses_.insert(made.addresses_.end(), opened.begin(), opened.end());
      if (literal != nullptr) made.addresses_.emplace_back(*literal);
    }
    return made;
  }

  // Nobody is asked about an address that no answer could open.
  std::optional<Refusal> closed_literal() const {
    const auto* literal = destination_.host.address();
    if (literal == nullptr || !non_public_kind(*literal)) return std::nullopt;
    return closed_address_refusal(destination_, protocol_, *literal, *non_public_kind(*literal));
  }

  Rule host_proposal() const {
    return {.host = {destination_.host, false, destination_.port},
            .protocol = protocol_,
            .source = "answer"};
  }

  bool was_denied(const Rule& proposal) const {
    return std::ranges::find(answers_.denied_, proposal) != answers_.denied_.end();
  }

  Decision under_ask_rule(const IndexedRule& ask) {
    if (auto closed = closed_literal(); closed && covering_allow() == nullptr) return *closed;
    Rule proposal = host_proposal();
    if (is_request()) {
      if (path().is_unreadable()) return ambiguous_under(ask);
      if (!is_listable_method(attempt_.method)) {
        return Refusal{Reason::not_allowed,
                       "no answer could name this method; send a usual one, in upper case",
                       ask.text};
      }
      proposal.methods = {attempt_.method};
      proposal.paths = {exact_path_pattern(attempt_.path)};
      if (attempt_.websocket) proposal.websocket = true;
    }
    if (was_denied(proposal)) return denied_by_answer(ask.text);
    for (const Rule& answer : answers_.approved_under_ask_rule_) {
      if (answers_question(answer, proposal)) return grant(Reason::approved, describe(answer));
    }
    if (consent_ == Consent::once) return grant(Reason::approved, ask.text);
    return Ask{std::move(proposal), ask.text};
  }

  // Answers don't count here: an old one must not widen what the config has since narrowed.
  Decision outside_of(const IndexedRule& narrow) {
    const auto* doubtful = first(RuleList::allow, [this](const Rule& rule) {
      return allows_method(rule, attempt_) &&
             (path().is_unreadable() || path().sometimes_matches(rule.paths));
    });
    if (doubtful != nullptr && path().is_unreadable()) return ambiguous_under(*doubtful);
    if (unlisted_ == Unlisted::learn && !closed_literal()) return grant(Reason::learned, "");
    if (doubtful != nullptr) {
      auto refusal = ambiguous_under(*doubtful);
      refusal.suggestion = widening_of(*doubtful->rule);
      return refusal;
    }
    const auto* with_method =
        first(RuleList::allow, [this](const Rule& rule) { return allows_method(rule, attempt_); });
    const auto& nearest = with_method != nullptr ? *with_method : narrow;
    const auto* excluded = attempt_.websocket ? "for a WebSocket" : "for this method";
    return Refusal{Reason::not_allowed,
                   fmt::format("{} is allowed, but not {}", destination_.to_string(),
                               with_method != nullptr ? "for this path" : excluded),
                   nearest.text, widening_of(*nearest.rule)};
  }

  // A rule like `narrow` that allows this request.
  std::string widening_of(const Rule& narrow) {
    Rule rule{.host = pattern_for(destination_),
              .methods = {attempt_.method},
              .addresses = narrow.addresses};
    if (attempt_.websocket) rule.websocket = true;
    if (!may_be_quoted(attempt_.method) || !is_listable_method(attempt_.method)) return "";
    if (!narrow.paths.empty()) {
      rule.paths = {exact_path_pattern(attempt_.path)};
      if (path().is_unreadable() || !may_be_quoted(rule.paths.front())) return "";
    }
    return describe(rule);
  }

  Decision of_unlisted() {
    if (auto closed = closed_literal()) {
      return unlisted_ == Unlisted::deny ? not_listed(closed->suggestion) : *closed;
    }
    const auto applies = [this](const Rule& answer) {
      return allows_destination(answer, destination_) && covers(answer);
    };
    for (const Rule& answer : answers_.approved_hosts_) {
      if (applies(answer)) return grant(Reason::approved, describe(answer));
    }
    Rule proposal = host_proposal();
    const bool denied = was_denied(proposal);
    for (const Rule& answer : answers_.saved_) {
      // A no to more than a read-only answer gave leaves that answer standing.
      if (applies(answer) && (!denied || is_request_rule(answer))) {
        return grant(Reason::approved, describe(answer));
      }
    }
    if (denied) return denied_by_answer("");
    if (unlisted_ == Unlisted::deny) return not_listed(describe({pattern_for(destination_)}));
    if (unlisted_ == Unlisted::learn) return grant(Reason::learned, "");
    if (consent_ == Consent::once) return grant(Reason::approved, "");
    return Ask{std::move(proposal), ""};
  }

  Refusal not_listed(std::string suggestion) const {
    return {Reason::not_allowed, fmt::format("no rule allows {}", destination_.to_string()), "",
            std::move(suggestion)};
  }

  Refusal denied_by(const IndexedRule& deny) const {
    return {Reason::denied_by_rule,
            fmt::format("a deny rule covers {}{}, and no allow rule or answer overrides one",
                        is_request_rule(*deny.rule) ? "this request to " : "",
                        destination_.to_string()),
            deny.text};
  }

  Refusal denied_by_answer(const std::string& ask_rule) const {
    return {
        Reason::prompt_denied,
        fmt::format("the question about {}{} was answered with deny, which lasts for the session",
                    ask_rule.empty() ? "" : "this request to ", destination_.to_string()),
        ask_rule, ask_rule.empty() ? describe({pattern_for(destination_)}) : ""};
  }

  Refusal ambiguous_under(const IndexedRule& entry) const {
    return {
        Reason::ambiguous_path,
        fmt::format("{} could read this path in more than one way, and a rule depends on which; "
                    "send it without `..`, `;`, doubled slashes or encoded separators",
                    destination_.to_string()),
        entry.text};
  }

  Unlisted unlisted_;
  const Attempt& attempt_;
  const Destination& destination_;
  const Answers& answers_;
  Consent consent_;
  std::vector<const IndexedRule*> rules_;  // for this host and port, the nearest host first
  Protocol protocol_ = Protocol::http;
  std::optional<PathReadings> path_;
};

Policy::Policy(PolicySettings settings, const std::vector<CredentialScope>& enabled)
    : index_(std::make_unique<const Index>(std::move(settings), enabled)) {}

Policy::~Policy() = default;

Decision Policy::decide(const Attempt& attempt, const Answers& answers, Consent consent) const {
  Evaluation evaluation(*index_, attempt, answers, consent);
  return attempt.method.empty() ? evaluation.of_connection() : evaluation.of_request();
}

const PolicySettings& Policy::settings() const {
  return index_->settings;
}

bool allows(const Rule& rule, const Attempt& attempt) {
  return allows_destination(rule, attempt.destination) && allows_method(rule, attempt) &&
         (rule.paths.empty() || PathReadings(attempt.path).always_matches(rule.paths));
}

bool allows_destination(const Rule& rule, const Destination& destination) {
  const auto& [host, wildcard, port] = rule.host;
  const bool web_port = destination.port == http_port || destination.port == https_port;
  if (port ? *port != destination.port : !web_port) return false;
  if (!wildcard) return host == destination.host;
  if (host.name() == nullptr || destination.host.name() == nullptr) return false;
  const std::string& parent = host.name()->to_string();
  const std::string& name = destination.host.name()->to_string();
  return name.size() > parent.size() && name.ends_with(parent) &&
         name[name.size() - parent.size() - 1] == '.';
}

}  // namespace postern

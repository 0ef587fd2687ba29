#include "proxy/policy/policy.hpp"

#include <algorithm>
#include <utility>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"
#include "proxy/policy/llm_rules.hpp"
#include "proxy/policy/matching.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/roaming.hpp"
#include "proxy/policy/rule.hpp"
#include "proxy/policy/ssh_attempt.hpp"
#include "proxy/wire/llm/route.hpp"

namespace postern {
namespace {

constexpr std::size_t max_quoted_request_bytes = 200;

// Whether a refusal may repeat this part of a request.
bool may_be_quoted(std::string_view text) {
  return text.size() <= max_quoted_request_bytes && !mentions_placeholder(text);
}

// Joins the decisions about two things that one request does. One question asks about both.
void tighten(Decision& decision, Decision other) {
  if (std::holds_alternative<Refusal>(decision)) return;
  if (const auto* grant = std::get_if<Grant>(&other)) {
    if (!std::holds_alternative<Grant>(decision) || grant->reason() == Reason::allowed) return;
  }
  auto* ask = std::get_if<Ask>(&decision);
  const auto* more = std::get_if<Ask>(&other);
  if (ask == nullptr || more == nullptr || ask->ask_rule.empty()) {
    decision = std::move(other);
  } else if (ask->proposal.actions && more->proposal.actions) {
    add_to_scope(*ask->proposal.actions, *more->proposal.actions);
  }
}

}  // namespace

// The judging of one attempt.
class Policy::Evaluation {
 public:
  Evaluation(const Policy& policy, const Attempt& attempt, const Answers& answers, Consent consent)
      : unlisted_(policy.settings_.unlisted),
        attempt_(attempt),
        destination_(attempt.destination),
        answers_(answers),
        consent_(consent),
        rules_(policy.index_.find(attempt.destination.host)),
        protocol_(attempt.protocol) {
    std::erase_if(rules_,
                  [&](const IndexedRule* entry) { return !entry->has_port(destination_.port); });
  }

  Decision of_connection() {
    const auto whole_host = [](const Rule& rule) { return !is_request_rule(rule); };
    if (const auto* deny = first(RuleList::deny, whole_host)) return denied_by(*deny);
    const Inspect inspect{login_protocol().value_or(Protocol::http)};
    protocol_ = inspect.protocol;
    if (const auto* tunnel = tunnel_rule()) {
      protocol_ = tunnel->rule->protocol;
      if (const auto* ask = first(RuleList::ask)) return under_ask_rule(*ask);
      return grant(Reason::allowed, tunnel->text);
    }
    if (first(RuleList::allow) != nullptr || first(RuleList::ask) != nullptr) return inspect;
    auto decision = of_unlisted();
    if (std::holds_alternative<Refusal>(decision)) return decision;
    return inspect;
  }

  // Each of its actions must pass.
  Decision of_request() {
    if (!attempt_.content || attempt_.content->actions.empty()) return of_action();
    std::optional<Decision> decision;
    for (const Action& action : attempt_.content->actions) {
      action_ = &action;
      if (decision) {
        tighten(*decision, of_action());
      } else {
        decision = of_action();
      }
      if (std::holds_alternative<Refusal>(*decision)) break;
    }
    return std::move(decision).value();
  }

  std::optional<Language> language_to_read() {
    const auto speaks = [this](const Rule& rule) { return could_speak(rule, path()); };
    for (const auto list : {RuleList::deny, RuleList::ask, RuleList::allow}) {
      if (const auto* entry = first(list, speaks)) return entry->rule->actions.value().language;
    }
    return std::nullopt;
  }

  bool names(const Action& action) { return llm_rules().names(action); }

 private:
  Decision of_action() {
    const auto catching = [this](const Rule& rule) { return catches(rule); };
    const auto undecided = [this](const Rule& rule) {
      return !rule.paths.empty() && catches_method(rule, attempt_) && path().is_unreadable();
    };
    const auto blind = [this](const Rule& rule) { return is_blind(rule); };
    if (const auto* deny = first(RuleList::deny, catching)) return denied_by(*deny);
    for (const auto list : {RuleList::deny, RuleList::ask}) {
      if (const auto* entry = first(list, undecided)) return ambiguous_under(*entry);
      if (const auto* entry = first(list, blind)) return unread_under(*entry);
    }
    const auto* ask = first(RuleList::ask, catching);
    const auto* llm = LlmRules::are_among(rules_) ? llm_rules().reader() : nullptr;
    if (llm != nullptr && ask == nullptr && !could_be_allowed()) llm = nullptr;
    if (llm != nullptr && !was_read_as_llm(attempt_)) return unread_under(*llm);
    if (ask != nullptr) return under_ask_rule(*ask);
    if (llm != nullptr && action_ != nullptr) {
      if (const auto* limit = llm_rules().limit_on(*action_)) {
        return unlisted_ == Unlisted::learn ? learned() : unnamed_under(*limit);
      }
    }
    if (const auto* allow = covering_allow()) return grant(Reason::allowed, allow->text);
    if (const auto* narrow = first(RuleList::allow)) return outside_of(*narrow);
    return of_unlisted();
  }

  LlmRules llm_rules() { return {rules_, path()}; }

  // Whatever its body says.
  bool could_be_allowed() {
    return unlisted_ == Unlisted::learn || first(RuleList::allow) == nullptr ||
           first(RuleList::allow, [this](const Rule& rule) { return covers_head(rule); }) !=
               nullptr;
  }

  Decision learned() {
    if (was_denied(host_proposal())) return denied_by_answer("");
    return grant(Reason::learned, "");
  }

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

  // Only of an attempt that has content.
  std::string_view repository() const { return attempt_.content->repository; }

  // GraphQL can be asked to write with GET. What was not read as GraphQL, where a rule says that it
  // is spoken, could be such a write.
  bool could_write_by_reading() {
    const auto& content = attempt_.content;
    if (!content || attempt_.websocket || !is_reading_method(attempt_.method)) return false;
    if (content->language == Language::graphql) {
      return content->fault || (action_ != nullptr && action_->verb == Verb::mutation);
    }
    return first(RuleList::allow, [this](const Rule& rule) {
             return rule.actions && rule.actions->language == Language::graphql &&
                    could_speak(rule, path());
           }) != nullptr;
  }

  bool covers_method(const Rule& rule) {
    return allows_method(rule, attempt_) &&
           (rule.actions || lists_method(rule, "POST") || !could_write_by_reading());
  }

  bool covers_head(const Rule& rule) {
    return covers_protocol(rule, attempt_) && covers_method(rule) &&
           (rule.protocol != Protocol::tls || !attempt_.plaintext) &&
           (rule.paths.empty() || (attempt_.roams() ? is_among(rule.paths, any_path)
                                                    : path().always_matches(rule.paths)));
  }

  // Whether an allow rule is about this endpoint, whatever the request does there.
  bool reaches(const Rule& rule) {
    if (!is_request()) return true;
    return covers_head(rule) &&
           (!rule.actions ||
            (action_ != nullptr && scope_lists_repository(*rule.actions, repository()) &&
             rule.actions->language == language_of(action_->verb)));
  }

  // As an allow rule or an answer must.
  bool covers(const Rule& rule) {
    if (!reaches(rule)) return false;
    if (!rule.actions || action_ == nullptr || has_llm(rule)) return true;
    if (scope_allows(*rule.actions, repository(), *action_)) return true;
    // A push must get as far as naming its refs before anyone can be asked about them.
    const auto asks_about_refs = [this](const Rule& ask) {
      return ask.actions && scope_names_a_push(*ask.actions) &&
             scope_could_list_repository(*ask.actions, repository());
    };
    return action_->verb == Verb::prepare_push && first(RuleList::ask, asks_about_refs) != nullptr;
  }

  // Whether the rule would have to know what the request does, and can't.
  bool is_blind(const Rule& rule) {
    if (!rule.actions) return false;
    const auto& content = attempt_.content;
    const bool same_language = content && content->language == rule.actions->language;
    if (same_language && !content->fault) return false;
    if (same_language && !repository().empty() &&
        !scope_could_list_repository(*rule.actions, repository())) {
      return false;
    }
    return catches_method(rule, attempt_) && could_speak(rule, path());
  }

  // As an ask or a deny rule does.
  bool catches(const Rule& rule) {
    return catches_method(rule, attempt_) &&
           (rule.paths.empty() || path().could_match(rule.paths)) &&
           (!rule.actions ||
            (action_ != nullptr && scope_catches(*rule.actions, repository(), *action_)));
  }

  const IndexedRule* covering_allow() {
    return first(RuleList::allow, [this](const Rule& rule) { return covers(rule); });
  }

  // The rule or credential with the nearest host that names one chooses it.
  std::optional<Protocol> login_protocol() const {
    for (const auto* entry : rules_) {
      if (has_login(entry->rule->protocol)) return entry->rule->protocol;
    }
    return std::nullopt;
  }

  // The rule that leaves this connection uninspected, if one does. The rules with the nearest host
  // choose, and among them `tls` beats `tcp`, which beats the default. A login is passed
  // over only for a nearer host, and only if no ask or deny rule needs to see inside it.
  const IndexedRule* tunnel_rule() const {
    const IndexedRule* chosen = nullptr;
    for (const auto* entry : rules_) {
      const Rule& rule = *entry->rule;
      if (has_login(rule.protocol)) {
        const bool restricts = entry->list == RuleList::ask || entry->list == RuleList::deny;
        if (chosen == nullptr || chosen->rule->host.host == rule.host.host ||
            (restricts && is_request_rule(rule))) {
          return nullptr;
        }
        continue;
      }
      if (entry->list == RuleList::credential || is_request_rule(rule)) return nullptr;
      const bool tunnel = is_tunnel(rule.protocol);
      if (entry->list != RuleList::allow && !tunnel) continue;
      if (chosen == nullptr || (tunnel && chosen->rule->protocol != Protocol::tls &&
                                chosen->rule->host.host == rule.host.host)) {
        chosen = entry;
      }
    }
    return chosen != nullptr && is_tunnel(chosen->rule->protocol) ? chosen : nullptr;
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
      if (!reaches(*entry->rule)) continue;
      made.addresses_.insert(made.addresses_.end(), opened.begin(), opened.end());
      // A public one needs opening only if it is this host's, which takes `addresses`.
      if (literal != nullptr && non_public_kind(*literal)) made.addresses_.emplace_back(*literal);
    }
    return made;
  }

  // Nobody is asked about an address that no answer could open.
  std::optional<Refusal> closed_literal() const {
    const auto* literal = destination_.host.address();
    if (literal == nullptr || !non_public_kind(*literal)) return std::nullopt;
    return closed_address_refusal(destination_, protocol_, *literal, *non_public_kind(*literal));
  }

  // A rule with a login needs its port, even 443.
  HostPattern advised_host() const {
    return has_login(protocol_) ? host_proposal().host : pattern_for(destination_);
  }

  Rule host_proposal() const {
    return {.host = {destination_.host, false, destination_.port},
            .protocol = protocol_,
            .source = "answer"};
  }

  bool was_denied(const Rule& proposal) const {
    return std::ranges::any_of(answers_.own_.denied, [&](const Rule& denied) {
      return denied == proposal || (proposal.actions && !proposal.actions->names.empty() &&
                                    answers_question(denied, proposal, attempt_.method));
    });
  }

  Decision under_ask_rule(const IndexedRule& ask) {
    const auto opens = [this](const Rule& rule) { return reaches(rule); };
    if (auto closed = closed_literal(); closed && first(RuleList::allow, opens) == nullptr)
      return *closed;
    Rule proposal = host_proposal();
    if (is_request()) {
      if (path().is_unreadable()) return ambiguous_under(ask);
      if (!is_listable_method(attempt_.method)) {
        return Refusal{Reason::not_allowed,
                       "no answer could name this method; send a usual one, in upper case",
                       ask.text};
      }
      proposal.methods = {attempt_.method};
      proposal.paths = {own_path_pattern()};
      if (attempt_.websocket) proposal.websocket = true;
      if (attempt_.body) proposal.body = true;
      if (action_ != nullptr) narrow_to_action(proposal);
    }
    if (was_denied(proposal)) return denied_by_answer(ask.text);
    for (const Rule& answer : answers_.own_.requests) {
      if (answers_question(answer, proposal, attempt_.method))
        return grant(Reason::approved, describe(answer));
    }
    if (consent_ == Consent::once) return grant(Reason::approved, ask.text);
    return Ask{std::move(proposal), ask.text};
  }

  std::string own_path_pattern() const {
    return attempt_.roams() ? attempt_.path : exact_path_pattern(attempt_.path);
  }

  // One git command takes several requests, so its repository stands for method and path.
  void narrow_to_action(Rule& rule) const {
    rule.actions = exact_scope(repository(), *action_);
    rule.body.reset();
    if (rule.actions->language != Language::git && action_->verb != Verb::database) return;
    rule.methods.clear();
    rule.paths.clear();
  }

  // For a request that is in the language of an allow rule that does not cover it.
  std::optional<Refusal> outside_of_scope() {
    const auto* entry =
        first(RuleList::allow, [this](const Rule& rule) { return rule.actions && reaches(rule); });
    if (entry == nullptr) {
      entry = first(RuleList::allow, [this](const Rule& rule) {
        return rule.actions && covers_head(rule) &&
               (is_blind(rule) ||
                (action_ != nullptr && rule.actions->language == language_of(action_->verb)));
      });
    }
    if (entry == nullptr) return std::nullopt;
    if (action_ == nullptr || is_blind(*entry->rule)) return unread_under(*entry);
    return unnamed_under(*entry);
  }

  Refusal unnamed_under(const IndexedRule& entry) const {
    Rule wider{.host = advised_host(),
               .protocol = attempt_.protocol,
               .paths = {exact_path_pattern(attempt_.path)},
               .addresses = entry.rule->addresses};
    narrow_to_action(wider);
    const bool prepares = action_->verb == Verb::prepare_push;
    if (prepares) wider.actions = exact_scope(repository(), {Verb::push, "refs/heads/BRANCH"});
    return Refusal{
        Reason::not_allowed,
        fmt::format("no rule allows {}{}",
                    prepares ? "a push to " + printable(repository()) : described_action(),
                    action_->verb == Verb::unconfined_tool
                        ? ", with which the provider could reach hosts that the sandbox may not"
                        : ""),
        entry.text, may_be_quoted(attempt_.path) ? describe(wider) : ""};
  }

  std::string described_action() const {
    return fmt::format("`{}`{}{}", printable(action_->to_string()),
                       repository().empty() ? "" : " in ", printable(repository()));
  }

  // Answers don't count here: an old one must not widen what the config has since narrowed.
  Decision outside_of(const IndexedRule& narrow) {
    const auto in_protocol = [this](const Rule& rule) { return covers_protocol(rule, attempt_); };
    if (first(RuleList::allow, in_protocol) == nullptr) {
      return Refusal{Reason::protocol_mismatch,
                     fmt::format("the rule is for {}, and this is {}",
                                 name_of(narrow.rule->protocol), name_of(attempt_.protocol)),
                     narrow.text, describe({advised_host(), attempt_.protocol})};
    }
    if (narrow.rule->protocol == Protocol::tls && attempt_.plaintext) {
      return Refusal{Reason::protocol_mismatch, "the rule allows only TLS, which this is not",
                     narrow.text, describe({pattern_for(destination_)})};
    }
    if (unlisted_ != Unlisted::learn || closed_literal()) {
      if (auto refusal = outside_of_scope()) return *refusal;
    }
    const auto* doubtful = first(RuleList::allow, [this](const Rule& rule) {
      return covers_method(rule) && !attempt_.roams() && !(rule.actions && covers_head(rule)) &&
             (path().is_unreadable() || path().sometimes_matches(rule.paths));
    });
    if (doubtful != nullptr && path().is_unreadable()) return ambiguous_under(*doubtful);
    if (unlisted_ == Unlisted::learn && !closed_literal()) return learned();
    if (doubtful != nullptr) {
      auto refusal = ambiguous_under(*doubtful);
      refusal.suggestion = widening_of(*doubtful->rule);
      return refusal;
    }
    const auto* with_method =
        first(RuleList::allow, [this](const Rule& rule) { return covers_method(rule); });
    const auto& nearest = with_method != nullptr ? *with_method : narrow;
    const auto* excluded = attempt_.websocket ? "for a WebSocket" : "for this method";
    if (attempt_.body) excluded = "for this method with a body";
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
    if (attempt_.body) rule.body = true;
    // Following the advice must not open a model's route unread.
    if (!attempt_.body && (attempt_.method == "POST" || attempt_.websocket) &&
        first(RuleList::allow, has_llm) != nullptr && path().could_match(llm_path_patterns())) {
      rule.actions = ActionScope{Language::llm};
    }
    if (!may_be_quoted(attempt_.method) || !is_listable_method(attempt_.method)) return "";
    if (!narrow.paths.empty()) {
      rule.paths = {own_path_pattern()};
      if (path().is_unreadable() || !may_be_quoted(rule.paths.front())) return "";
    }
    return describe(rule);
  }

  Decision of_unlisted() {
    if (auto closed = closed_literal()) {
      return unlisted_ == Unlisted::deny ? not_listed(closed->suggestion) : *closed;
    }
    Rule proposal = host_proposal();
    const bool denied = was_denied(proposal);
    // A yes counts only while the policy would ask, and one to many hosts undoes no deny.
    const auto applies = [this, denied](const Rule& answer) {
      return unlisted_ == Unlisted::ask && !(denied && answer.host.wildcard) &&
             answers_.reaches(answer, destination_) && covers(answer);
    };
    for (const Rule& answer : answers_.own_.hosts) {
      if (applies(answer)) return grant(Reason::approved, describe(answer));
    }
    for (const Rule& answer : answers_.saved_) {
      // A no to more than a read-only answer gave leaves that answer standing.
      if (applies(answer) && (!denied || is_request_rule(answer))) {
        return grant(Reason::approved, describe(answer));
      }
    }
    if (denied) return denied_by_answer("");
    if (unlisted_ == Unlisted::deny) return not_listed(describe({advised_host(), protocol_}));
    if (unlisted_ == Unlisted::learn) return grant(Reason::learned, "");
    if (consent_ == Consent::once) return grant(Reason::approved, "");
    return Ask{std::move(proposal), ""};
  }

  Refusal not_listed(std::string suggestion) const {
    return {Reason::not_allowed, fmt::format("no rule allows {}", destination_.to_string()), "",
            std::move(suggestion)};
  }

  Refusal unread_under(const IndexedRule& entry) const {
    const auto language = entry.rule->actions.value().language;
    const auto& content = attempt_.content;
    Refusal cause{Reason::not_allowed, "it was not read as that"};
    if (content && content->language == language) cause = content->fault.value_or(cause);
    return {
        cause.reason,
        fmt::format("a rule must read this request as {}, but {}", name_of(language), cause.detail),
        entry.text};
  }

  Refusal denied_by(const IndexedRule& deny) const {
    if (const RuleSet* set = deny.deny_list) {
      return {Reason::denied_by_rule,
              fmt::format("the deny list {} has {}, and no allow rule or answer overrides it",
                          set->deny_list().value().name, set->listed_over(destination_.host)),
              deny.text};
    }
    if (deny.rule->actions) {
      return {Reason::denied_by_rule, "a deny rule covers " + described_action(), deny.text};
    }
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
  Protocol protocol_;
  std::optional<PathReadings> path_;
  const Action* action_ = nullptr;  // the one being judged, if the request has any
};

Policy::Policy(PolicySettings settings, const std::vector<CredentialScope>& enabled)
    : settings_(std::move(settings)) {
  for (const auto* scopes : {&enabled, &std::as_const(settings_.guards)}) {
    for (const auto& scope : *scopes) {
      credential_hosts_.insert(credential_hosts_.end(), scope.hosts.begin(), scope.hosts.end());
    }
  }
  index_.add(settings_.deny, RuleList::deny);
  index_.add(settings_.ask, RuleList::ask);
  index_.add(settings_.allow, RuleList::allow);
  index_.add(credential_hosts_, RuleList::credential);
  for (const auto* list : {&settings_.deny, &settings_.ask, &settings_.allow}) {
    for (const Rule& rule : *list) reads_content_ = reads_content_ || rule.actions;
  }
  for (const SharedRules& shared : settings_.shared) {
    reads_content_ = reads_content_ || shared->reads_content();
    index_.include(*shared.set);
  }
  ceilings_.reserve(settings_.ceilings.size());
  for (const Ceiling& ceiling : settings_.ceilings) {
    PolicySettings rules{.unlisted = Unlisted::deny, .shared = ceiling.sets};
    ceilings_.push_back({ceiling.owner, std::make_unique<const Policy>(
                                            std::move(rules), std::vector<CredentialScope>())});
  }
}

Decision Policy::decide_alone(const Attempt& attempt, const Answers& answers,
                              Consent consent) const {
  if (!attempt.record_type.empty()) return decide_lookup(attempt.destination, answers);
  Evaluation evaluation(*this, attempt, answers, consent);
  if (attempt.method.empty()) return evaluation.of_connection();
  auto decision = evaluation.of_request();
  if (const auto listing = listing_before(attempt)) {
    auto other = Evaluation(*this, *listing, answers, consent).of_request();
    if (auto* refusal = std::get_if<Refusal>(&other)) {
      refusal->detail += " (a fetch is also a GET of the repository's info/refs)";
    }
    tighten(decision, std::move(other));
  }
  if (auto bar = attempt.roams() ? bar_to_roaming(index_, attempt) : std::nullopt) {
    tighten(decision, *bar);
  }
  if (attempt.method_overrides.size() > limits::method_overrides) {
    tighten(decision, Refusal{Reason::bad_request, "it has too many method overrides"});
  }
  for (const auto& method : attempt.method_overrides) {
    Attempt overridden = attempt;
    overridden.method = method;
    overridden.websocket = false;
    auto other = Evaluation(*this, overridden, answers, consent).of_request();
    if (auto* refusal = std::get_if<Refusal>(&other)) {
      refusal->detail +=
          fmt::format(" (a header or parameter overrides its method with {})", method);
    }
    tighten(decision, std::move(other));
  }
  // Nobody can consent to what a question has no room for.
  const auto* ask = std::get_if<Ask>(&decision);
  if (ask != nullptr && !ask->ask_rule.empty() &&
      describe_actions(attempt, limits::shown_action_bytes) !=
          describe_actions(attempt, SIZE_MAX)) {
    return Refusal{
        Reason::limit_exceeded,
        "a rule asks first, and it does more than a question can show; send less at once",
        ask->ask_rule};
  }
  return decision;
}

bool Policy::own_rule_names_tool(const Attempt& attempt, const std::string& tool) const {
  const Answers none;
  return Evaluation(*this, attempt, none, Consent::none).names({Verb::unconfined_tool, tool});
}

std::optional<Language> Policy::own_language_to_read(const Attempt& attempt) const {
  if (!reads_content_) return std::nullopt;
  const Answers none;
  return Evaluation(*this, attempt, none, Consent::none).language_to_read();
}

bool Policy::tells_methods_apart(const Destination& destination) const {
  bool listed = false;
  for (const auto* entry : index_.find(destination.host)) {
    if (!entry->has_port(destination.port)) continue;
    if (entry->list == RuleList::ask || !entry->rule->methods.empty()) return true;
    listed = listed || entry->list == RuleList::allow;
  }
  return !listed || std::ranges::any_of(ceilings_, [&destination](const Bound& ceiling) {
    return ceiling.rules->tells_methods_apart(destination);
  });
}

}  // namespace postern

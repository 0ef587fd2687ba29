// Why an attempt is refused, and which rule would let it through.
#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"
#include "proxy/policy/evaluation/evaluation.hpp"
#include "proxy/policy/matching.hpp"
#include "proxy/wire/llm/route.hpp"

namespace postern {
namespace {

constexpr std::size_t max_quoted_request_bytes = 200;

// Whether a refusal may repeat this part of a request.
bool may_be_quoted(std::string_view text) {
  return text.size() <= max_quoted_request_bytes && !mentions_placeholder(text);
}

}  // namespace

std::optional<Refusal> Policy::Evaluation::closed_literal() const {
  const auto* literal = destination_.host.address();
  if (literal == nullptr || !non_public_kind(*literal)) return std::nullopt;
  return closed_address_refusal(destination_, protocol_, *literal, *non_public_kind(*literal));
}

HostPattern Policy::Evaluation::advised_host() const {
  return has_login(protocol_) ? host_proposal().host : pattern_for(destination_);
}

std::optional<Refusal> Policy::Evaluation::outside_of_scope() {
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

Refusal Policy::Evaluation::unnamed_under(const IndexedRule& entry) const {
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

std::string Policy::Evaluation::described_action() const {
  return fmt::format("`{}`{}{}", printable(action_->to_string()),
                     repository().empty() ? "" : " in ", printable(repository()));
}

Decision Policy::Evaluation::outside_of(const IndexedRule& narrow) {
  const auto in_protocol = [this](const Rule& rule) { return covers_protocol(rule, attempt_); };
  if (first(RuleList::allow, in_protocol) == nullptr) {
    return Refusal{Reason::protocol_mismatch,
                   fmt::format("the rule is for {}, and this is {}", name_of(narrow.rule->protocol),
                               name_of(attempt_.protocol)),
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

std::string Policy::Evaluation::widening_of(const Rule& narrow) {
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

Refusal Policy::Evaluation::not_listed(std::string suggestion) const {
  return {Reason::not_allowed, fmt::format("no rule allows {}", destination_.to_string()), "",
          std::move(suggestion)};
}

Refusal Policy::Evaluation::unread_under(const IndexedRule& entry) const {
  const auto language = entry.rule->actions.value().language;
  const auto& content = attempt_.content;
  Refusal cause{Reason::not_allowed, "it was not read as that"};
  if (content && content->language == language) cause = content->fault.value_or(cause);
  return {
      cause.reason,
      fmt::format("a rule must read this request as {}, but {}", name_of(language), cause.detail),
      entry.text};
}

Refusal Policy::Evaluation::denied_by(const IndexedRule& deny) const {
  if (const RuleSet* set = deny.deny_list) {
    return {Reason::denied_by_rule,
            fmt::format("the deny list {} has {}, and no allow rule or answer overrides it",
                        set->deny_list().value().name, set->listed_over(destination_.host)),
            deny.text};
  }
  if (deny.rule->actions) {
    return {Reason::denied_by_rule, "a deny rule covers " + described_action(), deny.text};
  }
  return {
      Reason::denied_by_rule,
      fmt::format("a deny rule covers {}{}, and no allow rule or answer overrides one",
                  is_request_rule(*deny.rule) ? "this request to " : "", destination_.to_string()),
      deny.text};
}

Refusal Policy::Evaluation::denied_by_answer(const std::string& ask_rule) const {
  return {Reason::prompt_denied,
          fmt::format("the question about {}{} was answered with deny, which lasts for the session",
                      ask_rule.empty() ? "" : "this request to ", destination_.to_string()),
          ask_rule, ask_rule.empty() ? describe({pattern_for(destination_)}) : ""};
}

Refusal Policy::Evaluation::ambiguous_under(const IndexedRule& entry) const {
  return {Reason::ambiguous_path,
          fmt::format("{} could read this path in more than one way, and a rule depends on which; "
                      "send it without `..`, `;`, doubled slashes or encoded separators",
                      destination_.to_string()),
          entry.text};
}

}  // namespace postern

#include "proxy/session/workspace_secrets.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/database.hpp"

namespace postern {

void WorkspaceSecrets::replace(SetWorkspaceSecrets message) {
  keys_ = std::move(message.keys);
  watch_.reset();
  if (!message.watched.prints.empty()) {
    watch_ = std::make_shared<const SecretWatch>(std::move(message.watched));
  }
  for (const WorkspaceKey& key : keys_) {
    for (const auto* rules : {&key.hosts, &key.approved}) {
      for (const Rule& rule : *rules) add_once(hosts_, Rule{rule.host});
    }
    // A saved answer takes the place of this session's, so that forgetting it reaches here too.
    std::erase_if(answers_, [&key](const KeyAnswer& answer) {
      return answer.yes && answer.key == key.id && is_among(key.approved, answer.rule);
    });
  }
}

const WorkspaceKey* WorkspaceSecrets::find(std::string_view id) const {
  const auto found = std::ranges::find(keys_, id, &WorkspaceKey::id);
  return found == keys_.end() ? nullptr : &*found;
}

Verdict<> WorkspaceSecrets::check_name(std::string_view text) const {
  if (!watch_) return {};
  if (auto clean = watch_->check(text); !clean) return clean;
  return watch_->check(to_lower(text));
}

Verdict<> WorkspaceSecrets::check_name(const Host& host) const {
  if (!watch_ || host.name() == nullptr) return {};
  return watch_->check(host.name()->to_string());
}

std::optional<Decision> WorkspaceSecrets::hindrance(std::string_view id,
                                                    const Attempt& attempt) const {
  const WorkspaceKey* key = find(id);
  if (key == nullptr) {
    return Refusal{Reason::revoked, fmt::format("the key {} is no longer in its file", id)};
  }
  if (attempt.protocol == Protocol::postgres) {
    if (logs_in_to(*key, attempt.destination)) return std::nullopt;
    return Refusal{Reason::revoked, fmt::format("{} no longer names this server", key->label)};
  }
  const auto covers = [&attempt](const Rule& rule) { return allows(rule, attempt); };
  const auto is_yes = [&](const KeyAnswer& answer) {
    return answer.yes && answer.key == id && covers(answer.rule);
  };
  if (std::ranges::any_of(key->hosts, covers) || std::ranges::any_of(key->approved, covers) ||
      std::ranges::any_of(answers_, is_yes)) {
    return std::nullopt;
  }
  const Destination& destination = attempt.destination;
  const auto is_denied = [&](const KeyAnswer& answer) {
    return !answer.yes && answer.key == id && allows_destination(answer.rule, destination);
  };
  if (std::ranges::any_of(answers_, is_denied)) {
    return Refusal{Reason::prompt_denied,
                   fmt::format("the question about sending {} to {} was answered with deny, which "
                               "lasts for the session",
                               key->label, destination.to_string())};
  }
  return Ask{.proposal = {.host = {destination.host, false, destination.port}, .source = "answer"},
             .key = key->id,
             .key_label = key->label};
}

bool WorkspaceSecrets::has_database_at(const Destination& destination) const {
  return std::ranges::any_of(keys_, [&](const auto& key) { return logs_in_to(key, destination); });
}

bool WorkspaceSecrets::may_send_key_to(const Destination& destination) const {
  return any_rule_names(hosts_, destination);
}

void WorkspaceSecrets::note_host(const Ask& ask) {
  add_once(hosts_, Rule{ask.proposal.host});
}

Rule WorkspaceSecrets::approve(const Ask& ask, bool read_only) {
  Rule rule = ask.proposal;
  if (read_only) rule.methods = {"GET", "HEAD"};
  note_host(ask);
  answers_.push_back({ask.key, rule, true});
  return rule;
}

void WorkspaceSecrets::deny(const Ask& ask) {
  answers_.push_back({ask.key, ask.proposal, false});
}

std::vector<Rule> WorkspaceSecrets::forget(const Rule& given) {
  std::vector<Rule> forgotten;
  std::erase_if(answers_, [&](const KeyAnswer& answer) {
    const bool named = names_answer(given, answer.rule);
    if (named) forgotten.push_back(answer.rule);
    return named;
  });
  return forgotten;
}

}  // namespace postern

#include "app/sessions/lender.hpp"

#include "app/children/broker_setup.hpp"
#include "app/config/ceilings.hpp"
#include "app/output/output.hpp"
#include "proxy/core/text.hpp"
#include "proxy/ipc/broker_messages.hpp"
#include "proxy/policy/credentials/check.hpp"

namespace postern {

void Lender::EndTurn::operator()(Lender* lender) const {
  lender->turn_taken_ = false;
  lender->turn_ended_.notify();
}

Task<Lender::Turn> Lender::take_turn() {
  while (turn_taken_) co_await turn_ended_;
  turn_taken_ = true;
  co_return Turn(this);
}

Task<Result<Lending>> Lender::ask(Terms terms, bool check_sources) {
  const SupervisedSession& session = terms.session;
  EnableCredentials message{
      .session_id = session.id, .session = session.name, .check_sources = check_sources};
  if (session.keeping != Keeping::none) {
    message.allowance_file = state_.sessions() / (session.id + ".allowances");
  }
  Lending lending;
  for (const auto& name : terms.wanted_credentials()) {
    const bool of_tenant = terms.of_tenant.contains(name);
    if (of_tenant) lending.of_tenant.insert(name);
    if (session.credentials.marks_of(name).revoked) continue;
    message.credentials.push_back(name);
    const auto narrowing = narrowing_in(terms.own_policy, name);
    if (!of_tenant && !narrowing) continue;
    const CredentialConfig& credential = *terms.credential(name);
    auto source = narrowing ? narrowed(credential.source, *narrowing) : credential.source;
    if (!source) co_return pass(source);
    BrokerCredential own = broker_credential(name, credential);
    own.source = std::move(*source);
    own.of_tenant = of_tenant;
    message.own.push_back(std::move(own));
  }
  auto offered = co_await broker_.call(message);
  if (!offered) co_return pass(offered);
  lending.placeholders = std::move(offered->by_credential);
  co_return lending;
}

bool Lender::take_up(SupervisedSession& session, const Lending& lending) const {
  HeldCredentials& held = session.credentials;
  const auto history = held.history;
  const auto known = held.placeholders.size();
  for (const auto& name : lending.of_tenant) held.history.marks[name].of_tenant = true;
  const Terms terms = provisions_.terms_of(session);
  const auto withhold = [&session](const std::string& name, const Error& cause) {
    warn(fmt::format("the session {} does not get the credential '{}': {}", printable(session.name),
                     printable(name), cause.message));
  };
  held.enabled.clear();
  for (const auto& name : terms.wanted_credentials()) {
    // One that is revoked has its placeholder, and the broker is not asked for it.
    const auto& placeholders =
        held.marks_of(name).revoked ? held.placeholders : lending.placeholders;
    if (!placeholders.contains(name)) continue;
    const CredentialConfig& credential = *terms.credential(name);
    const auto enabled =
        held.enable(credential.scope, placeholders.at(name) + credential.placeholder_suffix);
    if (!enabled) withhold(name, enabled.error());
  }
  for (const auto& name : terms.settings().credentials) {
    if (!terms.of_tenant.contains(name)) continue;
    const auto within =
        check_issuers(terms.of_tenant.at(name).source, terms.config, session.tenant);
    if (!within) withhold(name, within.error());
  }
  std::vector<SessionCredential> real;
  real.reserve(held.enabled.size());
  for (const auto& [name, scope] : held.enabled) real.push_back({scope});
  for (const auto& scope : guards_beside(terms.settings().guards, real)) held.guard(scope);
  return held.history != history || held.placeholders.size() != known;
}

Task<Result<>> Lender::renew(std::string id) {
  if (!table_.is_open(id)) co_return {};
  auto lending = co_await ask(provisions_.terms_of(table_.at(id)), false);
  if (!lending) co_return pass(lending);
  if (!table_.is_open(id)) co_return {};
  const bool changed = take_up(table_.at(id), *lending);
  auto done = co_await sender_.send(id);
  if (done && changed) done = saver_.store_change(id, Durability::process);
  co_return done;
}

Task<> Lender::bring_in_step(std::vector<std::string> ids) {
  const auto turn = co_await take_turn();
  for (const auto& id : ids) {
    const SupervisedSession* session = table_.find(id);
    if (session != nullptr) std::ignore = co_await ask(provisions_.terms_of(*session), false);
  }
}

Task<> Lender::end_leases(std::string id) {
  const EndLeases message{std::move(id)};
  auto pending = broker_.call(message);
  // This fails only if the broker is gone, and its leases with it.
  std::ignore = co_await pending;
}

}  // namespace postern

#include "proxy/flow/http/offers.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/kinship.hpp"
#include "proxy/policy/credentials/places.hpp"
#include "proxy/wire/secrets/body_fields.hpp"

namespace postern {

Verdict<> Offers::read_head() {
  drop_repeated();
  request_.fields.erase_if([this](const Field& field) {
    if (!field.value.contains(issued_placeholder_mark) || live_.issued.find_in(field.value)) {
      return false;
    }
    had_expired_ = had_expired_ || equals_ignoring_case(field.name, "Authorization");
    return true;
  });
  offered_ = offered_keys(live_.session.workspace().keys(), route_.destination, request_);
  for (const Field& field : request_.fields) {
    auto token = live_.issued.find_in(field.value);
    if (!token || token->terms.header.empty()) continue;
    if (auto offered = offer(std::move(token)); !offered) return offered;
  }
  return {};
}

Verdict<> Offers::read_token_form(std::string_view body) {
  // One that can't be read goes as it is, and gets nothing that is vouched for.
  const auto fields = read_body_fields(request_.fields, body);
  if (!fields) return {};
  for (const BodyField& field : *fields) {
    if (field.name == "password") offer_as_password(field.value);
    auto token = field.name == "refresh_token" ? live_.issued.find_in(field.value) : nullptr;
    if (!token || !token->terms.header.empty()) continue;
    if (auto offered = offer(std::move(token)); !offered) return offered;
  }
  return {};
}

Verdict<> Offers::offer(std::shared_ptr<const IssuedToken> token) {
  if (is_among(tokens_, token)) return {};
  if (tokens_.size() == limits::request_tokens) {
    return refuse(Reason::limit_exceeded, "it carries more than {} issued tokens",
                  limits::request_tokens);
  }
  const TokenTerms& terms = token->terms;
  CredentialScope scope{.name = "issued token",
                        .hosts = terms.hosts,
                        .header = terms.header,
                        .plaintext = terms.provenance.plaintext,
                        .allow_foreign = true};
  if (terms.header.empty()) scope.slot = {OtherSlot::Kind::form, "refresh_token"};
  offered_.push_back({std::move(scope), token->placeholder});
  tokens_.push_back(std::move(token));
  return {};
}

// Only a registry that the credential names can have it put into a form.
void Offers::offer_as_password(std::string_view placeholder) {
  const auto& credentials = *live_.session.credentials();
  const auto found = std::ranges::find(credentials, placeholder, &SessionCredential::placeholder);
  if (placeholder.empty() || found == credentials.end() ||
      std::ranges::count(offered_, placeholder, &SessionCredential::placeholder) > 0) {
    return;
  }
  const CredentialScope& scope = found->scope;
  const auto is_of_its_registry = [&](const IssuedTokens::Challenge& challenge) {
    const Link& realm = challenge.asked.realm;
    return realm.destination == route_.destination && realm.path == request_.path() &&
           any_rule_names(scope.hosts, challenge.registry);
  };
  if (scope.login || scope.aws || scope.query || scope.slot ||
      !is_among(split(to_lower(scope.header), ','), "authorization") ||
      std::ranges::none_of(live_.issued.challenges(), is_of_its_registry)) {
    return;
  }
  SessionCredential& in_form = offered_.emplace_back(*found);
  in_form.scope.slot = {OtherSlot::Kind::form, "password"};
  in_form.scope.always.reset();
}

const IssuedToken* Offers::token_of(const SessionCredential& credential) const {
  for (const auto& token : tokens_) {
    if (token->placeholder == credential.placeholder) return token.get();
  }
  return nullptr;
}

Verdict<> Offers::check(const IssuedToken& token) const {
  const Provenance& provenance = token.terms.provenance;
  for (const Earner& earner : provenance.earners) {
    if (live_.session.still_has(earner) && wall_now() < provenance.lease_ends) continue;
    return refuse(Reason::credential_unavailable,
                  "this session no longer has credential '{}', for which this token was issued",
                  earner.credential);
  }
  if (token.terms.vouched || !is_reserved(*live_.session.credentials(), route_.destination)) {
    return {};
  }
  return refuse(Reason::foreign_credential,
                "this host is reserved for a credential, and the token may be somebody else's: it "
                "was not issued in the usual exchange, by a host that speaks for this one");
}

void Offers::stand_in_for_expired() {
  if (had_expired_ && !request_.fields.find("Authorization")) {
    request_.fields.add("Authorization", "Bearer expired");
  }
}

void Offers::drop_repeated() {
  for (auto& placeholder : live_.redirects.placeholders_at(route_.destination, request_.path())) {
    if (belongs_here(placeholder)) continue;
    const auto before = request_.fields.size();
    request_.fields.erase_if([&placeholder](const Field& field) {
      return CredentialText(field.value).contains(placeholder);
    });
    if (request_.fields.size() < before) dropped_.push_back(std::move(placeholder));
  }
}

bool Offers::belongs_here(const std::string& placeholder) const {
  const bool plain = route_.transport == Transport::plain;
  const Attempt attempt = attempt_of(route_.destination, request_, plain);
  const auto may_go = [&](const std::vector<Rule>& hosts, bool plaintext) {
    return (!plain || plaintext) &&
           std::ranges::any_of(hosts, [&](const Rule& rule) { return allows(rule, attempt); });
  };
  if (const auto token = live_.issued.find_in(placeholder)) {
    return may_go(token->terms.hosts, token->terms.provenance.plaintext);
  }
  const WorkspaceSecrets& workspace = live_.session.workspace();
  for (const WorkspaceKey& key : workspace.keys()) {
    if (key.placeholder == placeholder) return !plain && !workspace.hindrance(key.id, attempt);
  }
  return std::ranges::any_of(*live_.session.credentials(), [&](const SessionCredential& each) {
    return each.placeholder == placeholder && may_go(each.scope.hosts, each.scope.plaintext);
  });
}

void Offers::note_redirect(const ResponseHead& reply, const std::string& path,
                           std::span<const SessionCredential* const> chosen) {
  if (reply.status / 100 != 3 || (chosen.empty() && dropped_.empty())) return;
  const auto target =
      redirect_of(reply, {route_.destination, route_.transport == Transport::tls, path});
  if (!target) return;
  auto placeholders = dropped_;
  for (const auto* credential : chosen) {
    // A token may be for only some of its host's paths.
    const bool may_leave =
        target->destination != route_.destination || token_of(*credential) != nullptr;
    if (may_leave && !credential->placeholder.empty()) {
      add_once(placeholders, credential->placeholder);
    }
  }
  if (!placeholders.empty()) live_.redirects.remember(*target, std::move(placeholders));
}

}  // namespace postern

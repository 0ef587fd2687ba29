// `{type: oauth2, ...}`: an access token by one of four grants (RFC 6749, 7523, 8693 and 7009).
#include <algorithm>
#include <array>

#include "broker/sources/issuer.hpp"
#include "broker/sources/refresh_chain.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct OauthGrant {
  std::string_view name;
  std::string_view grant_type;
  std::string_view needed_key;  // a source's value, sent under the same name
};

constexpr std::array oauth_grants{
    OauthGrant{"client_credentials", "client_credentials", ""},
    OauthGrant{"refresh_token", "refresh_token", "refresh_token"},
    OauthGrant{"jwt_bearer", jwt_bearer_grant, "assertion"},
    OauthGrant{"token_exchange", "urn:ietf:params:oauth:grant-type:token-exchange",
               "subject_token"},
};

const OauthGrant& grant_of(const SourceSettings& settings) {
  return *std::ranges::find(oauth_grants, text_at(settings, "grant", "client_credentials"),
                            &OauthGrant::name);
}

std::string token_type_urn(const std::string& type) {
  return type.empty() || type.contains(':') ? type : "urn:ietf:params:oauth:token-type:" + type;
}

class Oauth2Source final : public Source {
 public:
  using Source::Source;

  Task<Result<Fetched>> fetch(Mint& mint) override {
    Form form = plain_parameters();
    static constexpr std::array token_inputs{"assertion", "subject_token", "actor_token"};
    for (const char* key : token_inputs) {
      auto value = co_await input(mint, key);
      if (!value) co_return pass(value);
      form.emplace_back(key, value->reveal());
    }
    std::optional<RefreshChain> chain;
    if (has("refresh_token")) {
      auto first = co_await input(mint, "refresh_token");
      if (!first) co_return pass(first);
      auto opened = co_await RefreshChain::open(context(), text("token_url"), std::move(*first));
      if (!opened) co_return pass(opened);
      chain.emplace(std::move(*opened));
      form.emplace_back("refresh_token", mint.secrets.emplace_back(chain->newest()).reveal());
    }

    auto reply = co_await post(mint, "token_url", std::move(form));
    if (!reply) co_return pass(reply);
    const Secret successor = mint.secrets.emplace_back(json_text(reply->json, "refresh_token"));
    const auto saved = chain && !successor.empty() ? chain->advance(successor) : Result<>();
    auto fetched = read_token_reply(mint, *reply, scope_);
    if (fetched && has("revoke_url")) {
      fetched->revocable = true;
      mint.revocations.push_back(revocation_of(fetched->value, "access_token"));
      // Nobody asked for it, and it would outlive the session.
      if (!chain && !successor.empty())
        mint.revocations.push_back(revocation_of(successor, "refresh_token"));
    }
    if (!saved) co_return std::unexpected(saved.error());
    co_return fetched;
  }

 private:
  Form plain_parameters() const {
    Form form{{"grant_type", std::string(grant_of(settings()).grant_type)},
              {"scope", scope_},
              {"audience", text("audience")},
              {"resource", text("resource")},
              {"requested_token_type", token_type_urn(text("requested_token_type"))}};
    for (const std::string token : {"subject_token", "actor_token"}) {
      if (!has(token)) continue;
      const bool is_jwt = settings().secrets.at(token).type == "jwt";
      form.emplace_back(token + "_type",
                        token_type_urn(text(token + "_type", is_jwt ? "jwt" : "access_token")));
    }
    for (const auto& [name, value] : map_at(settings(), "parameters"))
      form.emplace_back(name, value);
    return form;
  }

  // The client's proof is fetched for each call: a secret may have rotated, an assertion expired.
  Task<Result<IssuerReply>> post(Mint& mint, std::string url_key, Form form) const {
    auto id = co_await input(mint, "client_id");
    if (!id) co_return pass(id);
    auto secret = co_await input(mint, "client_secret");
    if (!secret) co_return pass(secret);
    auto assertion = co_await input(mint, "client_assertion");
    if (!assertion) co_return pass(assertion);

    const bool basic = !secret->empty() && text("client_auth", "basic") == "basic";
    if (!basic) {
      form.emplace_back("client_id", id->reveal());
      form.emplace_back("client_secret", secret->reveal());
    }
    if (!assertion->empty()) {
      form.emplace_back("client_assertion_type",
                        "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
      form.emplace_back("client_assertion", assertion->reveal());
    }
    HttpCall call = form_call(url_at(settings(), url_key), form);
    call.fields.add("Accept", "application/json");
    if (basic) {
      const auto pair =
          to_base64(percent_encode(id->reveal()) + ':' + percent_encode(secret->reveal()));
      mint.secrets.emplace_back(pair);
      call.fields.add("Authorization", "Basic " + pair);
    }
    co_return co_await call_issuer(context(), mint, std::move(call));
  }

  Revocation revocation_of(const Secret& token, const char* hint) {
    return [this, alive = shared_from_this(), token, hint](Mint& mint) {
      return revoke(mint, token, hint);
    };
  }

  Task<Result<>> revoke(Mint& mint, Secret token, const char* hint) const {
    Form form;
    form.emplace_back("token", token.reveal());
    form.emplace_back("token_type_hint", hint);
    auto reply = co_await post(mint, "revoke_url", std::move(form));
    co_return confirmation_in(reply, mint);
  }

  std::string scope_ = join(list_at(settings(), "scopes"), " ");
};

std::string oauth2_lifetime(const SourceSettings& settings) {
  return fmt::format("minted for as long as its issuer says, {}",
                     has_key(settings, "revoke_url") ? "revoked at the end" : "not revoked");
}

constexpr std::array oauth2_keys{
    SourceKey{"grant", KeyKind::text, false,
              "client_credentials refresh_token jwt_bearer token_exchange"},
    SourceKey{"token_url", KeyKind::url, true},
    SourceKey{"revoke_url", KeyKind::url},
    SourceKey{"client_id", KeyKind::text_or_source},
    SourceKey{"client_secret", KeyKind::source},
    SourceKey{"client_auth", KeyKind::text, false, "basic body"},
    SourceKey{"client_assertion", KeyKind::source},
    SourceKey{"scopes", KeyKind::list},
    SourceKey{"audience", KeyKind::text},
    SourceKey{"resource", KeyKind::text},
    SourceKey{"refresh_token", KeyKind::source},
    SourceKey{"assertion", KeyKind::source},
    SourceKey{"subject_token", KeyKind::source},
    SourceKey{"subject_token_type", KeyKind::text},
    SourceKey{"actor_token", KeyKind::source},
    SourceKey{"actor_token_type", KeyKind::text},
    SourceKey{"requested_token_type", KeyKind::text},
    SourceKey{"parameters", KeyKind::map},
    SourceKey{"plaintext", KeyKind::flag},
};

SourceCheck check_oauth2(const SourceSettings& settings) {
  const OauthGrant& chosen = grant_of(settings);
  for (const OauthGrant& grant : oauth_grants) {
    if (grant.needed_key.empty() || has_key(settings, grant.needed_key) == (&grant == &chosen))
      continue;
    if (&grant == &chosen)
      return bad_key("grant", "`grant: {}` needs `{}`", grant.name, grant.needed_key);
    return bad_key(grant.needed_key, "`{}` needs `grant: {}`", grant.needed_key, grant.name);
  }
  if (chosen.needed_key.empty() || has_key(settings, "client_assertion")) {
    if (auto one = check_exactly_one(settings, {"client_secret", "client_assertion"}); !one)
      return one;
  }
  for (const auto& [key, needed] :
       {std::pair{"client_secret", "client_id"}, std::pair{"client_auth", "client_secret"},
        std::pair{"actor_token", "subject_token"}, std::pair{"subject_token_type", "subject_token"},
        std::pair{"actor_token_type", "actor_token"}}) {
    if (auto paired = check_goes_with(settings, key, needed); !paired) return paired;
  }
  // Otherwise `scopes` would not be the whole truth about a token.
  for (const auto& [name, value] : map_at(settings, "parameters")) {
    const bool has_own_key =
        std::ranges::find(oauth2_keys, name, &SourceKey::name) != oauth2_keys.end();
    if (has_own_key || name == "scope" || name == "grant_type") {
      return bad_key("parameters", "`{}` can't be one of the `parameters`; it has a key of its own",
                     name);
    }
  }
  return {};
}

}  // namespace

const SourceType oauth2_type{"oauth2", oauth2_keys, make_as<Oauth2Source>, check_oauth2,
                             oauth2_lifetime};

}  // namespace postern

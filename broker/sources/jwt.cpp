// `{type: jwt, ...}`: a token that Postern signs itself, as an OpenID Connect issuer would.
#include "broker/sources/jwt.hpp"

#include <array>

#include "broker/signing_key.hpp"
#include "broker/sources/issuer.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::chrono::minutes usual_jwt_life{5};
constexpr std::array<std::string_view, 9> own_claims{"iss", "sub",   "aud",     "iat",       "exp",
                                                     "jti", "scope", "session", "session_id"};

class JwtSource final : public Source {
 public:
  using Source::Source;

  Task<Result<Fetched>> fetch(Mint& mint) override {
    auto key = co_await signing_key(mint);
    if (!key) co_return pass(key);
    const WallTime now = std::chrono::floor<std::chrono::seconds>(wall_now());
    const WallTime expires = now + lifetime_at(settings(), usual_jwt_life);
    co_return Fetched{
        .value = key->sign(claims(mint.lessee, now, expires), text("key_id", key->thumbprint())),
        .expires = expires,
        .scope = fmt::format("{}{}for {}", scope_, scope_.empty() ? "" : " ", text("audience"))};
  }

  Task<Result<IssuerDocuments>> documents(Mint& mint) const {
    auto key = co_await signing_key(mint);
    if (!key) co_return pass(key);
    co_return documents_for(*key);
  }

 private:
  Task<Result<SigningKey>> signing_key(Mint& mint) const {
    const auto path = context().state_directory / "issuer" / "key.pem";
    auto pending = has("private_key") ? input(mint, "private_key") : kept_key(path);
    auto pem = co_await pending;
    if (!pem) co_return pass(pem);
    auto key = SigningKey::parse(*pem);
    if (key) co_return key;
    co_return fail("{}: {}", has("private_key") ? "`private_key`" : path.c_str(),
                   key.error().message);
  }

  Task<Result<Secret>> kept_key(std::filesystem::path path) const {
    auto lock = co_await lock_state_file(context(), path);
    if (!lock) co_return pass(lock);
    std::error_code error;
    if (!std::filesystem::exists(path, error) && !error) {
      if (auto saved = replace_file(path, SigningKey::generate_pem().reveal()); !saved)
        co_return pass(saved);
    }
    auto pem = read_file(path);
    if (!pem) co_return pass(pem);
    co_return Secret::take(*pem);
  }

  json::object claims(const Lessee& lessee, WallTime now, WallTime expires) const {
    json::object all = parse_json(text("claims", "{}")).value().get_object();
    all["iss"] = text("issuer");
    all["sub"] = replace_all(replace_all(text("subject", "{session}"), "{session_id}", lessee.id),
                             "{session}", lessee.name);
    all["aud"] = text("audience");
    all["iat"] = epoch_seconds(now);
    all["exp"] = epoch_seconds(expires);
    all["jti"] = random_id(26);
    all["session"] = lessee.name;
    all["session_id"] = lessee.id;
    if (!scope_.empty()) all["scope"] = scope_;
    return all;
  }

  IssuerDocuments documents_for(const SigningKey& key) const {
    json::object jwk = key.public_jwk();
    jwk["kid"] = text("key_id", key.thumbprint());
    jwk["alg"] = key.algorithm();
    jwk["use"] = "sig";
    const auto issuer = text("issuer");
    const auto list_of = [](std::string_view only) { return json::array(1, json::value(only)); };
    json::object discovery;
    discovery["issuer"] = issuer;
    discovery["jwks_uri"] =
        issuer.substr(0, issuer.find_last_not_of('/') + 1) + "/.well-known/jwks.json";
    discovery["response_types_supported"] = list_of("id_token");
    discovery["subject_types_supported"] = list_of("public");
    discovery["id_token_signing_alg_values_supported"] = list_of(key.algorithm());
    discovery["claims_supported"] = json::array(own_claims.begin(), own_claims.end());
    json::object jwks;
    jwks["keys"] = json::array(1, jwk);
    return {std::move(jwks), std::move(discovery)};
  }

  std::string scope_ = join(list_at(settings(), "scopes"), " ");
};

const SourceSettings* find_jwt_source(const SourceSettings& settings) {
  if (settings.type == jwt_type.name) return &settings;
  for (const auto& [key, inner] : settings.secrets) {
    if (const auto* found = find_jwt_source(inner)) return found;
  }
  return nullptr;
}

SourceCheck check_jwt(const SourceSettings& settings) {
  const auto claims = parse_json(text_at(settings, "claims", "{}")).value();
  for (const auto name : own_claims) {
    if (claims.get_object().contains(name)) {
      return bad_key("claims", "Postern sets the claim `{}` itself, so `claims` can't", name);
    }
  }
  return {};
}

std::string jwt_lifetime(const SourceSettings& settings) {
  return minted_for(settings, usual_jwt_life);
}

constexpr std::array jwt_keys{
    SourceKey{"issuer", KeyKind::text, true},
    SourceKey{"audience", KeyKind::text, true},
    SourceKey{"subject", KeyKind::text},
    SourceKey{"scopes", KeyKind::list},
    SourceKey{"claims", KeyKind::json},
    SourceKey{.name = "lifetime", .kind = KeyKind::duration, .least = 2, .most = 3600},
    SourceKey{"private_key", KeyKind::source},
    SourceKey{"key_id", KeyKind::text},
};

}  // namespace

const SourceType jwt_type{"jwt", jwt_keys, make_as<JwtSource>, check_jwt, jwt_lifetime};

Task<Result<IssuerDocuments>> issuer_documents(SourceSettings settings, SourceContext& context,
                                               Mint& mint) {
  const SourceSettings* found = find_jwt_source(settings);
  if (found == nullptr) co_return fail("it has no source of type jwt");
  const JwtSource source(*found, context);
  co_return co_await source.documents(mint);
}

}  // namespace postern

// `{type: google, ...}`: an access token for the service account of a key file.
#include <array>

#include "broker/signing_key.hpp"
#include "broker/sources/issuer.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::int64_t google_assertion_life = 3600;
// Also the only audience that Google takes, at its private and regional endpoints too.
constexpr const char* google_token_url = "https://oauth2.googleapis.com/token";

class GoogleSource final : public Source {
 public:
  using Source::Source;

  Task<Result<Fetched>> fetch(Mint& mint) override {
    auto file = co_await input(mint, "key");
    if (!file) co_return pass(file);
    auto call = token_call(mint, parse_json(file->reveal()).value_or(nullptr));
    if (!call) co_return pass(call);
    auto reply = co_await call_issuer(context(), mint, std::move(*call));
    if (!reply) co_return pass(reply);
    co_return read_token_reply(mint, *reply, scope_);
  }

 private:
  Result<HttpCall> token_call(Mint& mint, const json::value& file) const {
    const auto account = json_text(file, "client_email");
    if (account.empty()) return fail("`key` is not the JSON key file of a service account");
    const auto key = SigningKey::parse(Secret(json_text(file, "private_key")));
    if (!key) return fail("the `private_key` of `key`: {}", key.error().message);
    auto endpoint = text("token_url", json_text(file, "token_uri"));
    if (endpoint.empty()) endpoint = google_token_url;
    auto url = HttpUrl::parse(endpoint);
    if (!url || !(url->tls || url->is_loopback() || text("plaintext") == "true")) {
      return fail("the `token_uri` of `key` is not an https URL");
    }

    const auto now = epoch_seconds(wall_now());
    json::object claims{{"iss", account},
                        {"scope", scope_},
                        {"aud", google_token_url},
                        {"iat", now},
                        {"exp", now + google_assertion_life}};
    if (has("subject")) claims["sub"] = text("subject");
    const Secret& assertion =
        mint.secrets.emplace_back(key->sign(claims, json_text(file, "private_key_id")));
    return form_call(std::move(*url), {{"grant_type", std::string(jwt_bearer_grant)},
                                       {"assertion", std::string(assertion.reveal())}});
  }

  std::string scope_ = join(list_at(settings(), "scopes"), " ");
};

std::string google_lifetime(const SourceSettings& settings) {
  return minted_for(settings, std::chrono::hours(1));
}

constexpr std::array google_keys{
    SourceKey{"key", KeyKind::source, true}, SourceKey{"scopes", KeyKind::list, true},
    SourceKey{"subject", KeyKind::text},     SourceKey{"token_url", KeyKind::url},
    SourceKey{"plaintext", KeyKind::flag},
};

}  // namespace

const SourceType google_type{.name = "google",
                             .keys = google_keys,
                             .make = make_as<GoogleSource>,
                             .lifetime = google_lifetime};

}  // namespace postern

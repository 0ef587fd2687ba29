// `{type: github_app, ...}`: an installation token, narrowed to repositories and permissions.
#include <array>

#include "broker/signing_key.hpp"
#include "broker/sources/issuer.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// GitHub allows ten minutes, by a clock that may differ from ours.
constexpr std::int64_t app_token_backdating = 60;
constexpr std::int64_t app_token_life = 540;
constexpr std::size_t most_repositories = 500;

HttpCall github_call(std::string method, HttpUrl url, const Secret& token) {
  HttpCall call{std::move(method), std::move(url)};
  call.fields.add("Authorization", std::string("Bearer ").append(token.reveal()));
  call.fields.add("Accept", "application/vnd.github+json");
  call.fields.add("X-GitHub-Api-Version", "2022-11-28");
  return call;
}

Task<Result<>> revoke_installation_token(const SourceContext& context, Mint& mint, HttpCall call) {
  auto reply = co_await call_issuer(context, mint, std::move(call));
  constexpr int dead_already = 401;
  co_return confirmation_in(reply, mint, dead_already);
}

std::string_view owner_of_repository(std::string_view repository) {
  return repository.contains('/') ? repository.substr(0, repository.find('/')) : std::string_view();
}

class GithubAppSource final : public Source {
 public:
  using Source::Source;

  Task<Result<Fetched>> fetch(Mint& mint) override {
    auto app_token = co_await sign_app_token(mint);
    if (!app_token) co_return pass(app_token);
    auto installation = co_await find_installation(mint, *app_token);
    if (!installation) co_return pass(installation);

    const auto path = fmt::format("/app/installations/{}/access_tokens", *installation);
    HttpCall call = github_call("POST", api_.below(path), *app_token);
    call.fields.add("Content-Type", "application/json");
    call.body = narrowing();
    auto reply = co_await call_issuer(context(), mint, std::move(call));
    if (!reply) co_return pass(reply);
    if (!reply->succeeded()) co_return reply->refusal(mint);
    co_return accept(mint, *reply);
  }

 private:
  Task<Result<Secret>> sign_app_token(Mint& mint) const {
    auto pem = co_await input(mint, "private_key");
    if (!pem) co_return pem;
    const auto key = SigningKey::parse(*pem);
    if (!key) co_return fail("`private_key`: {}", key.error().message);
    const auto now = epoch_seconds(wall_now());
    const json::object claims{{"iat", now - app_token_backdating},
                              {"exp", now + app_token_life},
                              {"iss", text("app_id")}};
    co_return mint.secrets.emplace_back(key->sign(claims, ""));
  }

  Task<Result<std::string>> find_installation(Mint& mint, const Secret& app_token) const {
    if (has("installation_id")) co_return text("installation_id");
    const auto path = fmt::format("/repos/{}/installation", repositories_.front());
    auto reply =
        co_await call_issuer(context(), mint, github_call("GET", api_.below(path), app_token));
    if (!reply) co_return pass(reply);
    if (reply->status == 404)
      co_return fail("the app is not installed on {}", repositories_.front());
    if (!reply->succeeded()) co_return reply->refusal(mint);
    auto id = json_text(reply->json, "id");
    if (!parse_integer<std::uint64_t>(id)) co_return reply->lacks("id");
    co_return id;
  }

  std::string narrowing() const {
    json::object body;
    json::array names;
    for (const auto& repository : repositories_)
      names.emplace_back(repository.substr(repository.find('/') + 1));
    if (!names.empty()) body["repositories"] = std::move(names);
    if (has("permissions")) body["permissions"] = to_json(map_at(settings(), "permissions"));
    return write_json(body);
  }

  Result<Fetched> accept(Mint& mint, const IssuerReply& reply) const {
    const Secret token(json_text(reply.json, "token"));
    if (token.empty()) return reply.lacks("token");
    mint.secrets.push_back(token);
    mint.revocations.emplace_back(
        [&context = context(),
         call = github_call("DELETE", api_.below("/installation/token"), token)](Mint& own) {
          return revoke_installation_token(context, own, call);
        });
    const auto expires = expiry_at(json_text(reply.json, "expires_at"));
    if (!expires) return reply.lacks("expires_at");

    const auto granted =
        from_json<std::map<std::string, std::string>>(json_member(reply.json, "permissions"));
    std::vector<std::string> permissions;
    for (const auto& [name, level] : granted.value_or(map_at(settings(), "permissions"))) {
      permissions.push_back(fmt::format("{}:{}", name, level));
    }
    auto scope =
        fmt::format("{} on {}", permissions.empty() ? "all permissions" : join(permissions, " "),
                    repositories_.empty() ? "all repositories" : join(repositories_, " "));
    return Fetched{
        .value = token, .expires = expires, .scope = std::move(scope), .revocable = true};
  }

  HttpUrl api_ = url_at(settings(), "api_url", "https://api.github.com");
  std::vector<std::string> repositories_ = list_at(settings(), "repositories");
};

SourceCheck check_github_app(const SourceSettings& settings) {
  const auto repositories = list_at(settings, "repositories");
  if (repositories.size() > most_repositories) {
    return bad_key("repositories", "GitHub takes at most {} `repositories`", most_repositories);
  }
  const auto owner =
      repositories.empty() ? std::string_view() : owner_of_repository(repositories.front());
  for (const auto& repository : repositories) {
    const auto parts = split(repository, '/');
    const bool plain = parts.size() <= 2 && !parts.back().empty() &&
                       percent_encode(parts.front()) == parts.front() &&
                       percent_encode(parts.back()) == parts.back();
    if (!plain || !equals_ignoring_case(owner_of_repository(repository), owner)) {
      return bad_key("repositories",
                     "write all `repositories` as NAME, or all as OWNER/NAME with one owner");
    }
  }
  if (has_key(settings, "installation_id") || !owner.empty()) return {};
  return bad_key(
      "", "a source of type github_app needs `installation_id`, or `repositories` as OWNER/NAME");
}

std::string github_app_lifetime(const SourceSettings& /*settings*/) {
  return "minted for 1h at a time, revoked at the end";
}

constexpr std::array github_app_keys{
    SourceKey{"api_url", KeyKind::url},
    SourceKey{"app_id", KeyKind::text, true},
    SourceKey{"installation_id", KeyKind::number},
    SourceKey{"private_key", KeyKind::source, true},
    SourceKey{"repositories", KeyKind::list},
    SourceKey{"permissions", KeyKind::map, false, "read write admin"},
    SourceKey{"plaintext", KeyKind::flag},
};

}  // namespace

const SourceType github_app_type{"github_app", github_app_keys, make_as<GithubAppSource>,
                                 check_github_app, github_app_lifetime};

}  // namespace postern

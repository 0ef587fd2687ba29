// `{type: vault, ...}`: a stored or a dynamic secret of Vault or OpenBao.
#include <algorithm>
#include <array>

#include "broker/sources/issuer.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::chrono::minutes stored_secret_life{5};

std::string vault_path(std::string_view path) {
  std::string escaped;
  for (const auto segment : split(path, '/')) {
    if (!segment.empty()) escaped.append("/").append(percent_encode(segment));
  }
  return escaped;
}

// Nothing for what never expires, whose duration is 0.
std::optional<WallTime> vault_expiry(const json::value& lease) {
  const auto seconds = json_text(lease, "lease_duration");
  return seconds == "0" ? std::nullopt : expiry_after(seconds);
}

// Vault leases the keys of AWS's STS as it does any others, but revoking such a lease does nothing.
bool holds_sts_keys(const json::value& reply) {
  const json::value& data = json_member(reply, "data");
  return !json_text(data, "security_token").empty() || !json_text(data, "session_token").empty();
}

struct VaultLogin {
  Secret token;
  bool ours = false;  // we logged in, so it is ours to renew and revoke
  std::optional<WallTime> expires;
  // Null unless they are limited. With its last use, Vault revokes the token and its leases.
  std::shared_ptr<std::int64_t> uses_left;

  bool is_spent() const { return uses_left && *uses_left <= 0; }
};

class VaultSource final : public Source {
 public:
  using Source::Source;

  Task<Result<Fetched>> fetch(Mint& mint) override {
    auto login = co_await log_in(mint);
    if (!login) co_return pass(login);
    json::value body;
    if (has("parameters")) body = parse_json(text("parameters")).value();
    auto reply = co_await request(mint, *login, secret_path(), body);
    if (!reply) co_return pass(reply);
    if (reply->status == 404) {
      co_return fail("{} has no secret at {}{}", reply->issuer, secret_path().substr(1),
                     has("mount") ? "" : "; for KV version 2, name its `mount` apart from `path`");
    }
    if (!reply->succeeded()) co_return reply->refusal(mint);
    const bool leased = !json_text(reply->json, "lease_id").empty();
    if (leased && !holds_sts_keys(reply->json)) co_return accept_lease(mint, *login, *reply);

    // Nothing depends on the login any more. If it can't be ended now, it ends with the lease.
    if (login->ours) {
      const auto ended = co_await log_out(mint, *login);
      if (ended) mint.revocations.pop_back();
    }
    auto fetched = read_fields(*reply);
    if (fetched && leased) fetched->expires = vault_expiry(reply->json);
    if (fetched && !fetched->expires) fetched->fresh_for = stored_secret_life;
    co_return fetched;
  }

 private:
  std::string secret_path() const {
    const auto mount = has("mount") ? vault_path(text("mount")) + "/data" : "";
    return mount + vault_path(text("path")) + (has("version") ? "?version=" + text("version") : "");
  }

  // A GET if the body is null.
  Task<Result<IssuerReply>> request(Mint& mint, const VaultLogin& login, std::string path,
                                    const json::value& body) const {
    HttpCall call{body.is_null() ? "GET" : "POST", url_at(settings(), "url").below("/v1" + path)};
    call.fields.add("X-Vault-Request", "true");
    if (!login.token.empty()) call.fields.add("X-Vault-Token", login.token.reveal());
    if (has("namespace")) call.fields.add("X-Vault-Namespace", text("namespace"));
    if (!body.is_null()) {
      call.fields.add("Content-Type", "application/json");
      call.body = write_json(body);
    }
    auto reply = co_await call_issuer(context(), mint, std::move(call));
    // A request that the token's policy denies takes a use too.
    if (login.uses_left && reply &&
        (reply->succeeded() || reply->status == 403 || reply->status == 404)) {
      --*login.uses_left;
    }
    co_return reply;
  }

  Task<Result<VaultLogin>> log_in(Mint& mint) {
    auto token = co_await input(mint, "token");
    if (!token) co_return pass(token);
    if (!token->empty()) co_return VaultLogin{std::move(*token)};

    json::value proof = json::object();
    static constexpr std::array login_proofs{"role_id", "secret_id", "role", "jwt"};
    for (const char* key : login_proofs) {
      auto value = co_await input(mint, key);
      if (!value) co_return pass(value);
      if (!value->empty()) proof.get_object()[key] = value->reveal();
    }
    const auto path =
        "/auth" + vault_path(text("auth_mount", has("jwt") ? "jwt" : "approle")) + "/login";
    const VaultLogin nobody;
    auto reply = co_await request(mint, nobody, path, proof);
    if (!reply) co_return pass(reply);
    if (!reply->succeeded()) co_return reply->refusal(mint);
    co_return accept_login(mint, *reply);
  }

  Result<VaultLogin> accept_login(Mint& mint, const IssuerReply& reply) {
    const json::value& auth = json_member(reply.json, "auth");
    const Secret token = mint.secrets.emplace_back(json_text(auth, "client_token"));
    if (token.empty()) return reply.lacks("client_token");
    // A batch token can be neither renewed nor revoked.
    VaultLogin login{token, json_text(auth, "token_type") != "batch", vault_expiry(auth)};
    if (const auto uses = parse_integer<std::int64_t>(json_text(auth, "num_uses")); uses > 0) {
      login.uses_left = std::make_shared<std::int64_t>(uses.value());
    }
    if (login.ours) {
      mint.revocations.emplace_back(
          [this, alive = shared_from_this(), login](Mint& own) { return log_out(own, login); });
    }
    return login;
  }

  Task<Result<>> log_out(Mint& mint, VaultLogin login) const {
    if (login.is_spent()) co_return {};
    const json::value nothing = json::object();
    auto reply = co_await request(mint, login, "/auth/token/revoke-self", nothing);
    co_return confirmation_in(reply, mint);
  }

  Result<Fetched> read_fields(const IssuerReply& reply) const {
    const json::value& outer = json_member(reply.json, "data");
    const bool versioned =
        json_member(outer, "data").is_object() && json_member(outer, "metadata").is_object();
    std::vector<std::string> values;
    for (const auto& field : list_at(settings(), "field")) {
      values.push_back(json_text(versioned ? json_member(outer, "data") : outer, field));
      if (values.back().empty()) return reply.lacks(field);
    }
    return Fetched{.value = Secret(join(values, ":")), .scope = secret_path().substr(1)};
  }

  Result<Fetched> accept_lease(Mint& mint, const VaultLogin& login, const IssuerReply& reply) {
    const auto id = json_text(reply.json, "lease_id");
    mint.revocations.emplace_back([this, alive = shared_from_this(), login, id](Mint& own) {
      return revoke(own, login, id);
    });
    auto fetched = read_fields(reply);
    if (!fetched) return fetched;
    fetched->revocable = true;
    fetched->expires = vault_expiry(reply.json);
    if (!fetched->expires) return reply.lacks("lease_duration");
    // A lease dies with the token that made it.
    fetched->expires = std::min(*fetched->expires, login.expires.value_or(WallTime::max()));
    // A renewal could take the last use, and so end the lease while its value is being sent.
    if (json_member(reply.json, "renewable") == json::value(true) && !login.uses_left) {
      fetched->renew = [this, alive = shared_from_this(), login, id](Mint& own) {
        return renew(own, login, id);
      };
    }
    return fetched;
  }

  Task<Result<WallTime>> renew(Mint& mint, VaultLogin login, std::string id) const {
    json::value body = json::object();
    if (login.ours && login.expires) {
      auto longer = co_await request(mint, login, "/auth/token/renew-self", body);
      if (!longer) co_return pass(longer);
      login.expires = vault_expiry(json_member(longer->json, "auth"));
      if (!longer->succeeded() || !login.expires) co_return longer->refusal(mint);
    }
    body.get_object()["lease_id"] = id;
    auto reply = co_await request(mint, login, "/sys/leases/renew", body);
    if (!reply) co_return pass(reply);
    const auto expires = vault_expiry(reply->json);
    if (!reply->succeeded() || !expires) co_return reply->refusal(mint);
    co_return std::min(*expires, login.expires.value_or(WallTime::max()));
  }

  Task<Result<>> revoke(Mint& mint, VaultLogin login, std::string id) const {
    const json::value body = json::object{{"lease_id", id}, {"sync", true}};
    auto reply = co_await request(mint, login, "/sys/leases/revoke", body);
    // The default policy does not allow this, but logging out ends the lease as well.
    co_return login.ours ? confirmation_in(reply, mint, 403) : confirmation_in(reply, mint);
  }
};

SourceCheck check_vault(const SourceSettings& settings) {
  if (auto one = check_exactly_one(settings, {"token", "role_id", "jwt"}); !one) return one;
  if (auto paired = check_goes_with(settings, "secret_id", "role_id"); !paired) return paired;
  if (has_key(settings, "mount") && has_key(settings, "parameters")) {
    return bad_key("parameters",
                   "`parameters` would be written to the secret; leave out one of it and `mount`");
  }
  if (has_key(settings, "auth_mount") && has_key(settings, "token")) {
    return bad_key("auth_mount", "`auth_mount` is for logging in, and has no use with `token`");
  }
  return check_goes_with(settings, "role", "jwt");
}

std::string vault_lifetime(const SourceSettings& /*settings*/) {
  return "from Vault, revoked at the end if it is a dynamic secret";
}

constexpr std::array vault_keys{
    SourceKey{"url", KeyKind::url, true},    SourceKey{"namespace", KeyKind::text},
    SourceKey{"token", KeyKind::source},     SourceKey{"role_id", KeyKind::text_or_source},
    SourceKey{"secret_id", KeyKind::source}, SourceKey{"jwt", KeyKind::source},
    SourceKey{"role", KeyKind::text},        SourceKey{"auth_mount", KeyKind::text},
    SourceKey{"mount", KeyKind::text},       SourceKey{"path", KeyKind::text, true},
    SourceKey{"version", KeyKind::number},   SourceKey{"field", KeyKind::list, true},
    SourceKey{"parameters", KeyKind::json},  SourceKey{"plaintext", KeyKind::flag},
};

}  // namespace

const SourceType vault_type{"vault", vault_keys, make_as<VaultSource>, check_vault, vault_lifetime};

}  // namespace postern

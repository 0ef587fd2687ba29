// The JSON form of rules and settings.
#pragma once

#include "proxy/core/json.hpp"
#include "proxy/policy/answers.hpp"
#include "proxy/policy/settings.hpp"

namespace postern {

BOOST_DESCRIBE_ENUM(Unlisted, ask, deny, learn)
BOOST_DESCRIBE_ENUM(NoApprover, deny, hold)
BOOST_DESCRIBE_ENUM(OnEvasion, alert, freeze, end)
BOOST_DESCRIBE_ENUM(CredentialStanding, lent, absent, revoked)
BOOST_DESCRIBE_ENUM(Login, ssh, postgres, client_certificate)
BOOST_DESCRIBE_ENUM(Language, git, graphql, mcp, llm, postgres)
BOOST_DESCRIBE_STRUCT(ActionScope, (), (language, repos, names))
BOOST_DESCRIBE_STRUCT(Rule, (),
                      (host, protocol, methods, paths, addresses, source, websocket, actions, body))
BOOST_DESCRIBE_ENUM(RuleList, allow, ask, deny, credential)
BOOST_DESCRIBE_STRUCT(DenyList, (), (name, source, hosts))
BOOST_DESCRIBE_STRUCT(RuleSetContent, (), (list, rules, deny_list))
BOOST_DESCRIBE_ENUM(CeilingOwner, config, tenant)
BOOST_DESCRIBE_STRUCT(Ceiling, (), (owner, sets))
BOOST_DESCRIBE_STRUCT(Budget, (),
                      (upload_bytes, upload_bytes_per_host, requests_per_minute, connections,
                       tokens))
BOOST_DESCRIBE_STRUCT(PolicySettings, (),
                      (unlisted, allow, ask, deny, credentials, no_approver, prompt_timeout, budget,
                       on_evasion, guards, shared, ceilings))
BOOST_DESCRIBE_STRUCT(AwsScope, (), (services, regions))
BOOST_DESCRIBE_ENUM(OtherSlot::Kind, path, form, json)
BOOST_DESCRIBE_STRUCT(OtherSlot, (), (kind, name))
BOOST_DESCRIBE_STRUCT(CredentialScope, (),
                      (name, hosts, header, query, always, plaintext, allow_foreign, foreign_names,
                       aws, login, user, client_certificate, slot))
BOOST_DESCRIBE_STRUCT(SessionCredential, (), (scope, placeholder, standing))
BOOST_DESCRIBE_STRUCT(OwnAnswers, (), (hosts, requests, denied, set_aside))

template <>
struct JsonCodec<SharedRules> {
  static json::value encode(const SharedRules& shared) { return to_json(shared.digest); }
  static Result<SharedRules> decode(const json::value& value) {
    auto digest = from_json<std::string>(value);
    if (!digest) return pass(digest);
    return SharedRules{std::move(*digest)};
  }
};

template <>
struct JsonCodec<ParentProxy> {
  static json::value encode(const ParentProxy& proxy) { return to_json(proxy.url_with_password()); }
  static Result<ParentProxy> decode(const json::value& value) {
    if (!value.is_string()) return fail("expected a string");
    return ParentProxy::from_url(value.get_string().subview());
  }
};
BOOST_DESCRIBE_STRUCT(ParentProxies, (), (for_plain_http, for_the_rest, except))
BOOST_DESCRIBE_STRUCT(NetworkSettings, (),
                      (hosts, dns, private_ranges, grantable, extra_roots_pem, parent_proxies,
                       closed_ranges, synthetic))

// The 32 bytes. Empty members don't count, so a setting that a release adds changes no digest until
// it is used.
std::string digest_of_settings(json::value settings);

}  // namespace postern

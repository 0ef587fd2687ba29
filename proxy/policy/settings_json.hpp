// The JSON form of rules and settings.
#pragma once

#include "proxy/core/json.hpp"
#include "proxy/policy/settings.hpp"

namespace postern {

BOOST_DESCRIBE_ENUM(Protocol, http, tls, tcp)
BOOST_DESCRIBE_ENUM(Unlisted, ask, deny, learn)
BOOST_DESCRIBE_ENUM(NoApprover, deny, hold)
BOOST_DESCRIBE_STRUCT(Rule, (), (host, protocol, methods, paths, addresses, source))
BOOST_DESCRIBE_STRUCT(Budget, (), (upload_bytes, requests_per_minute))
BOOST_DESCRIBE_STRUCT(PolicySettings, (),
                      (unlisted, allow, ask, deny, credentials, no_approver, prompt_timeout,
                       budget))
BOOST_DESCRIBE_STRUCT(AwsScope, (), (services, regions))
BOOST_DESCRIBE_STRUCT(CredentialScope, (),
                      (name, hosts, header, query, always, plaintext, allow_foreign, foreign_names,
                       aws))
BOOST_DESCRIBE_STRUCT(SessionCredential, (), (scope, placeholder))
BOOST_DESCRIBE_STRUCT(NetworkSettings, (), (hosts, dns, private_ranges, grantable, extra_roots_pem))

}  // namespace postern

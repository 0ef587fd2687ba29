// Which requests that an SDK signed with placeholder keys may be signed again, and the signing.
#pragma once

#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/time.hpp"
#include "proxy/policy/settings.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// Each takes a scope that has `aws`, and a request that carries that credential's placeholder.

// Refuses a service or region outside the scope, and a form that can't be signed again.
Verdict<> check_aws_request(const SessionCredential& credential, const RequestHead& request);

// Whether the whole body must be read before the request can be judged and signed.
bool aws_signing_needs_body(const RequestHead& request);
// Refuses whatever STS could answer with other credentials.
Verdict<> check_aws_body(const CredentialScope& scope, const RequestHead& request,
                         std::string_view body);

// `body` counts only if it is needed. Nothing that is signed may change afterwards.
Verdict<> sign_aws_request(const CredentialScope& scope, const Secret& keys, RequestHead& request,
                           std::string_view body, WallTime now);

// The parts of a set of keys, each of which is to be masked.
std::vector<Secret> aws_secrets_in(const Secret& keys);

}  // namespace postern

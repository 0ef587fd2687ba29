// Finds the credentials in a request, before anything is leased or sent.
#pragma once

#include <span>

#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/policy/settings.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

enum class Transport { plain, tls };

std::string describe_hosts(const CredentialScope& scope);

// The credentials that are to join this request, usually none or one. Refuses with
// `foreign_credential` or `credential_misuse`. A slot in the body is seen only in `held_body`,
// which is all of it or empty.
Verdict<std::vector<const SessionCredential*>> check_credentials(
    std::span<const SessionCredential> credentials, const Destination& destination,
    Transport transport, const RequestHead& request, std::string_view held_body = {});

// Puts the value into the slot of a credential that `check_credentials` chose. Fails with
// `credential_unavailable` if the value can't stand there.
Verdict<> fill_slot(const SessionCredential& credential, const Secret& value, RequestHead& request);
// The same for any slot, in the path or the body too.
Verdict<> fill_slot(const SessionCredential& credential, const Secret& value, RequestHead& request,
                    std::string& held_body);

// The guards, for those of their hosts that none of these credentials names. Where one does, it
// alone says which keys may go there.
std::vector<CredentialScope> guards_beside(std::vector<CredentialScope> guards,
                                           std::span<const SessionCredential> credentials);

}  // namespace postern

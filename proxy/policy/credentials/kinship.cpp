#include "proxy/policy/credentials/kinship.hpp"

#include <libpsl.h>

#include <algorithm>

#include "proxy/policy/policy.hpp"

namespace postern {

bool is_same_site(const Host& one, const Host& other) {
  if (one == other) return true;
  const psl_ctx_t* suffixes = psl_builtin();
  if (one.name() == nullptr || other.name() == nullptr || suffixes == nullptr) return false;
  const char* first = psl_registrable_domain(suffixes, one.name()->to_string().c_str());
  const char* second = psl_registrable_domain(suffixes, other.name()->to_string().c_str());
  return first != nullptr && second != nullptr && std::string_view(first) == second;
}

bool is_reserved(std::span<const SessionCredential> credentials, const Destination& destination) {
  return std::ranges::any_of(credentials, [&destination](const SessionCredential& credential) {
    const CredentialScope& scope = credential.scope;
    return !scope.login && !scope.allow_foreign && any_rule_names(scope.hosts, destination);
  });
}

}  // namespace postern

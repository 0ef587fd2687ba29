#pragma once

#include <span>

#include "proxy/policy/settings.hpp"

namespace postern {

// The guards, for those of their hosts that none of these credentials names. Where one does, it
// alone says which keys may go there.
std::vector<CredentialScope> guards_beside(std::vector<CredentialScope> guards,
                                           std::span<const SessionCredential> credentials);

}  // namespace postern

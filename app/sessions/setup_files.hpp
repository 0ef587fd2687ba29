// The files that hold a session's placeholders, for a sandbox that fetches them itself.
#pragma once

#include "app/sessions/terms.hpp"
#include "proxy/flow/site/sandbox_setup.hpp"

namespace postern {

// `config` is as the session's tenant sees it, and `tenants_own` are that tenant's credentials.
std::vector<SetupFile> setup_files_of(const SupervisedSession& session, const Config& config,
                                      const TenantCredentials::Named& tenants_own);

}  // namespace postern

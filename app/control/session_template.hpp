// A session as a template for the clones of its sandbox's snapshot.
#pragma once

#include "app/api/documents.hpp"
#include "app/sessions/sessions.hpp"

namespace postern {

Task<Result<api::SessionExport>> export_session(Sessions& sessions, std::string id);
// Its own policy, tenant and labels stay where it has them.
Result<> inherit_from(const json::value& exported, SessionRequest& request,
                      std::optional<PolicyText>& policy);

}  // namespace postern

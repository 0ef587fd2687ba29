#pragma once

#include "proxy/process/drain.hpp"

namespace postern {

// Has a worker answer `CheckWorker`. `audit` is null until the worker is configured.
void serve_health_reports(Channel& supervisor, const LiveSessions& sessions,
                          const std::unique_ptr<AuditLog>& audit);

}  // namespace postern

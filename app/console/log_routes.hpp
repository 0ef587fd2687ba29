// The routes that read the audit log.
#pragma once

#include "app/audit/index/index.hpp"
#include "app/console/route.hpp"

namespace postern {

// It blocks.
using LogRoute = ConsoleResult (*)(AuditIndex& index, const ConsoleQuery& query);

// Null if the path names none.
LogRoute find_log_route(std::string_view path);

}  // namespace postern

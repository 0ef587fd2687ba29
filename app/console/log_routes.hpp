// The routes that read the audit log.
#pragma once

#include "app/audit/index/index.hpp"
#include "app/console/replies.hpp"
#include "proxy/core/names/url.hpp"

namespace postern {

// These block. A failure is the index's; a bad query gets its reply.
Result<OwnReply> log_extent_route(AuditIndex& index, const UrlQuery& query);
Result<OwnReply> log_traffic_route(AuditIndex& index, const UrlQuery& query);
Result<OwnReply> log_records_route(AuditIndex& index, const UrlQuery& query);
Result<OwnReply> log_open_flows_route(AuditIndex& index, const UrlQuery& query);
Result<OwnReply> log_flow_route(AuditIndex& index, const UrlQuery& query);
Result<OwnReply> log_sessions_route(AuditIndex& index, const UrlQuery& query);

}  // namespace postern

#include "proxy/core/reason.hpp"

#include <algorithm>
#include <array>

namespace postern {
namespace {

struct Row {
  Reason reason;
  std::string_view code;
  ReasonKind kind;
  int status;
  std::string_view proxy_status_error = "http_request_denied";
};

using enum Reason;
constexpr auto policy = ReasonKind::policy;
constexpr auto evasion = ReasonKind::evasion;
constexpr auto failure = ReasonKind::failure;

constexpr auto rows = std::to_array<Row>({
    {allowed, "allowed", ReasonKind::allowed, 200, ""},
    {approved, "approved", ReasonKind::allowed, 200, ""},
    {learned, "learned", ReasonKind::allowed, 200, ""},
    {not_allowed, "not_allowed", policy, 403},
    {denied_by_rule, "denied_by_rule", policy, 403},
    {above_ceiling, "above_ceiling", policy, 403},
    {above_tenant_ceiling, "above_tenant_ceiling", policy, 403},
    {prompt_denied, "prompt_denied", policy, 403},
    {prompt_timeout, "prompt_timeout", policy, 403},
    {prompt_withdrawn, "prompt_withdrawn", policy, 403},
    {no_approver, "no_approver", policy, 403},
    {revoked, "revoked", policy, 403},
    {budget_exceeded, "budget_exceeded", policy, 429},
    {frozen, "frozen", policy, 403},
    {fronting_sni, "fronting_sni", evasion, 403},
    {fronting_host, "fronting_host", evasion, 403},
    {protocol_mismatch, "protocol_mismatch", evasion, 403},
    {private_address, "private_address", evasion, 403, "destination_ip_prohibited"},
    {ambiguous_path, "ambiguous_path", evasion, 403},
    {foreign_credential, "foreign_credential", evasion, 403},
    {credential_misuse, "credential_misuse", evasion, 403},
    {secret_leak, "secret_leak", evasion, 403},
    {bad_request, "bad_request", failure, 400, "http_request_error"},
    {limit_exceeded, "limit_exceeded", failure, 429, "http_request_error"},
    {credential_unavailable, "credential_unavailable", failure, 503, "proxy_internal_error"},
    {audit_unavailable, "audit_unavailable", failure, 503, "proxy_internal_error"},
    {shutting_down, "shutting_down", failure, 503, "proxy_internal_error"},
    {dns_failed, "dns_failed", failure, 502, "dns_error"},
    {connect_failed, "connect_failed", failure, 502, "destination_unavailable"},
    {origin_tls_failed, "origin_tls_failed", failure, 502, "tls_protocol_error"},
    {host_key_failed, "host_key_failed", failure, 502, "destination_unavailable"},
    {origin_failed, "origin_failed", failure, 502, "http_response_incomplete"},
});
static_assert(std::ranges::is_sorted(rows, {}, &Row::reason) &&
              rows.size() == static_cast<std::size_t>(origin_failed) + 1);

const Row& row_of(Reason reason) {
  return rows[static_cast<std::size_t>(reason)];
}

}  // namespace

std::string_view code_of(Reason reason) {
  return row_of(reason).code;
}

std::optional<Reason> reason_from_code(std::string_view code) {
  const auto* row = std::ranges::find(rows, code, &Row::code);
  if (row == rows.end()) return std::nullopt;
  return row->reason;
}

ReasonKind kind_of(Reason reason) {
  return row_of(reason).kind;
}

int http_status_of(Reason reason) {
  return row_of(reason).status;
}

std::string_view proxy_status_error_of(Reason reason) {
  return row_of(reason).proxy_status_error;
}

}  // namespace postern

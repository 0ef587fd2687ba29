// Why a flow was allowed or refused. The codes are public: they appear in replies and in the log.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/core/result.hpp"

namespace postern {

enum class Reason {
  allowed,
  approved,
  learned,

  not_allowed,
  denied_by_rule,
  above_ceiling,
  above_tenant_ceiling,
  prompt_denied,
  prompt_timeout,
  prompt_withdrawn,
  no_approver,
  revoked,
  budget_exceeded,
  frozen,

  fronting_sni,
  fronting_host,
  protocol_mismatch,
  private_address,
  ambiguous_path,
  foreign_credential,
  credential_misuse,
  secret_leak,

  bad_request,
  limit_exceeded,
  credential_unavailable,
  audit_unavailable,
  shutting_down,
  dns_failed,
  connect_failed,
  origin_tls_failed,
  host_key_failed,
  origin_failed,
};

enum class ReasonKind { allowed, policy, evasion, failure };

std::string_view code_of(Reason reason);
std::optional<Reason> reason_from_code(std::string_view code);
ReasonKind kind_of(Reason reason);
int http_status_of(Reason reason);
// The `error` parameter of Proxy-Status (RFC 9209).
std::string_view proxy_status_error_of(Reason reason);

struct Refusal {
  Reason reason;
  // Goes to the sandbox and to the log, so it holds no secret, placeholder or query value.
  std::string detail;
  std::string rule;        // the rule that decided, if one did
  std::string suggestion;  // the allow rule that would let it through, as `--allow` takes it
  int protocol_code = 0;   // what the request's own protocol calls this fault, if it has a code
};

template <class T = void>
using Verdict = std::expected<T, Refusal>;

template <class... Args>
std::unexpected<Refusal> refuse(Reason reason, fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Refusal{reason, fmt::format(format, std::forward<Args>(args)...)});
}

}  // namespace postern

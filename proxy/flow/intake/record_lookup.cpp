#include "proxy/flow/intake/record_lookup.hpp"

#include <algorithm>
#include <array>

#include "proxy/session/flow.hpp"

namespace postern {
namespace {

constexpr std::uint16_t looked_up_port = 53;

// apt and gRPC ask for these unbidden, and do without. An answer would send them to another host
// under the first one's name, which is fronting.
constexpr auto unanswered_services = std::to_array<std::string_view>(
    {"_http._tcp.", "_https._tcp.", "_grpclb._tcp.", "_grpc_config."});

Task<Verdict<DnsRecords>> look_up_as_flow(Session& session, Flow& flow, DnsType type) {
  auto grant = co_await flow.decide_or_ask(forever());
  if (!grant) co_return pass(grant);
  auto logged = co_await flow.log(std::move(*grant));
  if (!logged) co_return pass(logged);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a reload replaces the session's
  const auto dialer = session.dialer();
  auto records = co_await unless(dialer->look_up(*logged, type), flow.revoked());
  if (!records || flow.is_revoked()) co_return std::unexpected(flow.why_revoked());
  co_return std::move(*records);
}

}  // namespace

bool needs_real_resolver(const DnsQuery& query) {
  if (!query.name || looked_up_as(query.type).empty()) return false;
  return std::ranges::none_of(unanswered_services, [&](std::string_view service) {
    return query.name->to_string().starts_with(service);
  });
}

Task<DnsRecords> look_up_records(Session& session, Hostname name, DnsType type) {
  Spending::Seat seat(session.spending());
  Flow flow(session, session.next_connection_id() + ".1",
            Attempt{.destination = {Host(std::move(name)), looked_up_port},
                    .record_type = std::string(looked_up_as(type))},
            {"dns"}, seat);
  auto records = co_await look_up_as_flow(session, flow, type);
  if (records) {
    for (const auto& data : records->data) flow.outcome().traffic.count_in(data.size());
    co_return std::move(*records);
  }
  // Clients go on after "no records", and try again after a failure.
  const Reason reason = flow.refuse(std::move(records.error())).reason;
  const bool is_final = reason == Reason::not_allowed || reason == Reason::denied_by_rule ||
                        reason == Reason::prompt_denied || is_above_a_ceiling(reason);
  co_return DnsRecords{is_final ? DnsStatus::ok : DnsStatus::server_failure};
}

}  // namespace postern

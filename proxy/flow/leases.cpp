#include "proxy/flow/leases.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/latency.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/io/wall_timer.hpp"
#include "proxy/policy/credentials/aws.hpp"
#include "proxy/policy/credentials/check.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

Verdict<> inject(const LeasedCredential& leased, const Peer& peer, RequestHead& request,
                 std::string& held_body) {
  const CredentialScope& scope = leased.credential->scope;
  if (leased.identity && leased.identity == peer.identity()) return {};
  if (scope.login || !any_rule_names(scope.hosts, peer.destination()) ||
      !(peer.verified() || scope.plaintext)) {
    return refuse(Reason::credential_misuse, "the credential {} may not go to this origin",
                  scope.name);
  }
  if (scope.aws)
    return sign_aws_request(scope, leased.lease->value.secret, request, held_body, wall_now());
  return fill_slot(*leased.credential, leased.lease->value.secret, request, held_body);
}

std::unexpected<Refusal> credential_unavailable(std::string_view name, std::string_view cause) {
  return refuse(Reason::credential_unavailable, "the credential {} is unavailable: {}", name,
                cause);
}

Task<Verdict<LeasedCredential>> Leases::obtain(const SessionCredential& credential,
                                               Channel* supervisor) {
  if (credential.standing != CredentialStanding::lent) {
    co_return credential_unavailable(credential.scope.name, "it has been revoked");
  }
  Entry& entry = entries_[credential.scope.name];
  const auto now = wall_now();
  // A clock that is set back must not prolong a lease.
  if (entry.current && now >= entry.cached_at && now < entry.current->ask_again_at) {
    co_return LeasedCredential{&credential, entry.current, entry.identity};
  }
  const auto drops_before = drops_;
  const LeaseCredential request{session_id_, credential.scope.name,
                                describe_hosts(credential.scope)};
  const LeaseWorkspaceKey for_key{session_id_, credential.scope.name};
  auto pending = supervisor != nullptr ? supervisor->call(for_key) : broker_.call(request);
  const Stopwatch stopwatch(&Latencies::lease);
  auto lent = co_await pending;
  if (!lent) {
    co_return credential_unavailable(credential.scope.name, lent.error().message);
  }
  auto lease = std::make_shared<const Lease>(std::move(*lent));
  const auto& certificate = credential.scope.client_certificate;
  if (auto usable = note_identity(entry, certificate, lease->value.secret); !usable) {
    co_return credential_unavailable(credential.scope.name, usable.error().message);
  }
  if (drops_ == drops_before) {
    entry.current = lease;
    entry.cached_at = wall_now();
  }
  for (const auto& rule : credential.scope.hosts) {
    if (std::ranges::count(entry.hosts, rule) == 0) entry.hosts.push_back(rule);
  }
  entry.holds_aws_keys = entry.holds_aws_keys || credential.scope.aws;
  if (!certificate) note_value(entry, lease->value.secret);
  if (lease->ttl_ends && std::exchange(entry.ttl_ends, lease->ttl_ends) != lease->ttl_ends) {
    ttl_timers_.spawn(await_ttl_end(*lease->ttl_ends));
  }
  co_return LeasedCredential{&credential, std::move(lease), entry.identity};
}

Result<> Leases::note_identity(Entry& entry, const std::optional<std::string>& chain_pem,
                               const Secret& key) {
  auto digest = chain_pem ? sha256(*chain_pem) + sha256(key.reveal()) : "";
  if (digest == entry.identity_digest) return {};
  auto identity = chain_pem ? ClientIdentity::parse(*chain_pem, key) : nullptr;
  if (!identity) return pass(identity);
  entry.identity = std::move(*identity);
  entry.identity_digest = std::move(digest);
  return {};
}

Task<> Leases::await_ttl_end(WallTime time) {
  co_await wall_time_reached(time);
  on_ttl_end_();
}

void Leases::note_value(Entry& entry, const Secret& value) {
  auto& values = entry.recent_values;
  const auto is_same = [&](const Secret& other) { return other.equals(value.reveal()); };
  if (std::ranges::any_of(values, is_same)) return;
  if (values.size() == masked_values_per_credential) values.erase(values.begin());
  values.push_back(value);
  renew_mask();
}

void Leases::note_issued(const Secret& value, const Destination& destination) {
  static_assert(limits::request_tokens <= masked_values_per_credential);
  // A short one would be found where it is not meant.
  constexpr std::size_t shortest_masked = 16;
  if (value.reveal().size() < shortest_masked) return;
  Entry& entry = entries_[":issued"];
  if (!any_rule_names(entry.hosts, destination)) {
    if (entry.hosts.size() == limits::issued_tokens) entry.hosts.erase(entry.hosts.begin());
    entry.hosts.push_back({.host = {destination.host, false, destination.port}});
  }
  auto& values = entry.recent_values;
  const auto known = std::ranges::find_if(
      values, [&value](const Secret& other) { return other.equals(value.reveal()); });
  if (known == values.end()) return note_value(entry, value);
  // The next one of the same request must not push it out.
  std::rotate(known, known + 1, values.end());
}

void Leases::renew_mask() {
  std::vector<Secret> values;
  for (const auto& [name, entry] : entries_) {
    for (const Secret& value : entry.recent_values) {
      const auto parts = entry.holds_aws_keys ? aws_secrets_in(value) : std::vector{value};
      values.insert(values.end(), parts.begin(), parts.end());
    }
  }
  mask_ = std::make_shared<const Mask>(values, mask_.get());
}

void Leases::reject(const LeasedCredential& leased) {
  const std::string& name = leased.credential->scope.name;
  Entry& entry = entries_[name];
  if (entry.current && entry.current->id == leased.lease->id) entry.current.reset();
  broker_.notify(LeaseRejected{session_id_, name, leased.lease->id});
}

void Leases::drop_cached() {
  ++drops_;
  for (auto& [name, entry] : entries_) entry.current.reset();
}

std::shared_ptr<const Mask> Leases::mask_for(const Destination& destination,
                                             std::span<const SessionCredential> enabled) {
  const auto went_there = [&](const auto& named) {
    return any_rule_names(named.second.hosts, destination);
  };
  const auto may_go_there = [&](const SessionCredential& credential) {
    return credential.standing == CredentialStanding::lent &&
           any_rule_names(credential.scope.hosts, destination);
  };
  if (std::ranges::none_of(entries_, went_there) && std::ranges::none_of(enabled, may_go_there)) {
    return nullptr;
  }
  return mask();
}

std::shared_ptr<const Mask> Leases::mask() {
  if (!mask_) renew_mask();
  return mask_;
}

}  // namespace postern

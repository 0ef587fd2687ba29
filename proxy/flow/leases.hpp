// The real values of one session's credentials, for as long as the broker lends them.
#pragma once

#include "proxy/ipc/workspace_messages.hpp"
#include "proxy/net/dial/dialer.hpp"
#include "proxy/wire/secrets/masking.hpp"

namespace postern {

struct LeasedCredential {
  const SessionCredential* credential;
  std::shared_ptr<const Lease> lease;
  std::shared_ptr<const ClientIdentity> identity;  // if it is a client certificate
};

// Puts the real value into the request, if `peer` is one that the credential may go to. AWS
// keys sign the request instead, which may take its body.
Verdict<> inject(const LeasedCredential& leased, const Peer& peer, RequestHead& request,
                 std::string& held_body);

std::unexpected<Refusal> credential_unavailable(std::string_view name, std::string_view cause);

class Leases {
 public:
  Leases(Channel& broker, std::string session_id, std::function<void()> on_ttl_end)
      : broker_(broker), session_id_(std::move(session_id)), on_ttl_end_(std::move(on_ttl_end)) {}

  // `credential` must outlive the result. A workspace key comes from `supervisor`.
  Task<Verdict<LeasedCredential>> obtain(const SessionCredential& credential,
                                         Channel* supervisor = nullptr);
  // Has the masks cover a token that an origin issued, and the replies of a host that gets it.
  void note_issued(const Secret& value, const Destination& destination);
  // The origin answered 401.
  void reject(const LeasedCredential& leased);
  // Has the next request for each credential ask the broker again.
  void drop_cached();

  // Covers every value that has lately gone to one of this session's origins, and those that go
  // from now on. Null if none has gone to this one, and none of `enabled` may.
  std::shared_ptr<const Mask> mask_for(const Destination& destination,
                                       std::span<const SessionCredential> enabled);
  // The same, wherever they have gone.
  std::shared_ptr<const Mask> mask();

 private:
  friend class MemoryOfSession;
  struct Entry {
    std::shared_ptr<const Lease> current;
    WallTime cached_at;
    std::vector<Secret> recent_values;
    std::vector<Rule> hosts;
    bool holds_aws_keys = false;
    std::optional<WallTime> ttl_ends;
    // It lasts while the value does, and so do the connections that have shown it.
    std::shared_ptr<const ClientIdentity> identity;
    std::string identity_digest;
  };
  static Result<> note_identity(Entry& entry, const std::optional<std::string>& chain_pem,
                                const Secret& key);
  Task<> await_ttl_end(WallTime time);
  void note_value(Entry& entry, const Secret& value);
  void renew_mask();

  Channel& broker_;
  std::string session_id_;
  std::function<void()> on_ttl_end_;
  std::map<std::string, Entry> entries_;
  std::shared_ptr<const Mask> mask_;
  std::uint64_t drops_ = 0;
  Jobs ttl_timers_;
};

}  // namespace postern

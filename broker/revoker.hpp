// Ends leases at their issuers, and logs how that went.
#pragma once

#include "broker/sources/mint.hpp"
#include "proxy/audit/record.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

// Writes to the broker's own stream of the audit log, which outlasts the proxy and the supervisor.
// A record that can't be written now goes out with the next.
using LeaseJournal = std::function<Result<>(Record)>;

// Whose lease a record is about.
struct LeaseOwner {
  Lessee lessee;
  std::string credential;
  std::string source;  // its type

  // A `credential` record. With a failure, its outcome is `failed`.
  Record record(std::string_view action, const std::optional<Error>& failure) const;
};

// A value that is in use, with all that was issued to get it.
struct HeldLease {
  std::string id;  // empty if the mint failed, and only its leavings are to be revoked
  Fetched fetched;
  Mint mint;

  // Adds the id, the scope and the expiry.
  Record& describe(Record& record) const;
};

class Revoker {
 public:
  explicit Revoker(LeaseJournal& journal) : journal_(journal) {}

  // A failure that may pass is tried again. Cancelling this is logged as a failure.
  Task<Result<>> revoke(LeaseOwner owner, HeldLease lease, std::string cause);
  // From now on there are fewer tries, because the process is about to end.
  void hurry();

 private:
  Task<Result<>> insist(const Revocation& revocation, Mint& mint);
  Task<> hurried();

  LeaseJournal& journal_;
  bool hurrying_ = false;
  Signal hurry_began_;
};

}  // namespace postern

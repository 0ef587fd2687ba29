#pragma once

#include "proxy/core/reason.hpp"
#include "proxy/policy/ceiling/ceiling.hpp"
#include "proxy/policy/rule.hpp"

namespace postern {

// What one ceiling made of a grant's addresses, so that a refusal can say who refused.
struct AddressBound {
  CeilingOwner owner;
  std::vector<Cidr> opened;  // by the ceiling
  std::vector<Cidr> wanted;  // by the rules beneath it
};

// Proof that the policy allowed a flow. Only the evaluator makes one.
class Grant {
 public:
  const Destination& destination() const { return destination_; }
  Protocol protocol() const { return protocol_; }
  Reason reason() const { return reason_; }  // allowed, approved or learned
  const std::string& rule() const { return rule_; }
  // The non-public addresses that the rules behind this grant open.
  const std::vector<Cidr>& addresses() const { return addresses_; }
  const std::vector<AddressBound>& bounds() const { return bounds_; }
  // Grants for the other hosts that the destination may turn out to mean, in order: a short name's
  // full names, or the other loopback address.
  const std::vector<Grant>& stand_ins() const { return stand_ins_; }

 private:
  friend class Policy;
  explicit Grant(Destination destination) : destination_(std::move(destination)) {}

  Destination destination_;
  Protocol protocol_ = Protocol::http;
  Reason reason_ = Reason::allowed;
  std::string rule_;
  std::vector<Cidr> addresses_;
  std::vector<AddressBound> bounds_;
  std::vector<Grant> stand_ins_;
};

// A grant that is in the audit file. Only `Flow::log` makes one, and the dialer needs one.
class LoggedGrant : public Grant {
  friend class Flow;
  explicit LoggedGrant(Grant grant) : Grant(std::move(grant)) {}
};

}  // namespace postern

// Flows from the audit log, and what a policy would decide about them.
#pragma once

#include "app/audit/index/index.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

struct LoggedFlow {
  Attempt attempt;
  std::string id;
  Reason reason = Reason::allowed;
  Protocol protocol = Protocol::http;  // of a tunnel, as far as it is known
  bool path_is_cut = false;
  bool actions_are_cut = false;
  bool was_captured = false;
  bool was_unreadable = false;  // a rule tried to read its body, and could not
  std::string suggestion;
  std::vector<std::string> credentials;
  std::optional<IpAddress> address;   // that it reached
  std::optional<Hostname> full_name;  // that a search domain made of its name

  bool is_tunnel() const { return attempt.method.empty(); }
  bool was_allowed() const { return kind_of(reason) == ReasonKind::allowed; }
};

// Visits each matching decision that names a destination. Gives how many others there were.
Result<std::uint64_t> for_each_logged_flow(AuditIndex& index, const AuditFilter& filter,
                                           const std::function<void(LoggedFlow)>& visit);

enum class Ruling {
  deny,
  ask,
  inspect,  // of a tunnel: it would have to carry HTTP, and each request would be judged
  allow,
  unknown,  // it depends on something that the log does not hold
};

std::string_view name_of(Ruling ruling);

// Nothing for a flow that was refused for a cause that no rule changes, such as fronting.
std::optional<Ruling> logged_ruling(const LoggedFlow& flow);

struct Rejudged {
  Ruling ruling;
  std::string why;  // a reason code, a rule or both
};

// What needs no look-up: a literal, or the answer in `network.hosts`.
std::vector<IpAddress> known_addresses(const Host& host, const NetworkSettings& network);

// What the address guard would say. It is enough that one of them is open.
Verdict<> check_addresses(const Grant& grant, const std::vector<IpAddress>& addresses,
                          const NetworkSettings& network);

// With no answers, and without looking up a name.
Rejudged rejudge(const LoggedFlow& flow, const Policy& policy, const NetworkSettings& network);

// Of a request to a model whose body names nothing more than its path does.
std::shared_ptr<const Content> content_from_llm_path(const Attempt& attempt);

}  // namespace postern

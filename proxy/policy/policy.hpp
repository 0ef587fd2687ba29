// The evaluator: rules in, decision out, no I/O.
#pragma once

#include <memory>
#include <span>
#include <variant>

#include "proxy/policy/answers.hpp"
#include "proxy/policy/grant.hpp"
#include "proxy/policy/rule_index.hpp"
#include "proxy/policy/settings.hpp"
#include "proxy/wire/http/message.hpp"
#include "proxy/wire/llm/findings.hpp"

namespace postern {

// What is judged: one request, or with no method the connection itself.
struct Attempt {
  Destination destination;
  std::string method;
  std::string path;  // as it came, without the query or a placeholder's random part
  bool websocket = false;
  bool plaintext = false;                     // it would go out without TLS
  std::vector<std::string> method_overrides;  // it is judged under each of these as well
  std::shared_ptr<const Content> content;     // if `Policy::language_to_read` called for it
  bool body = false;                          // it has one, though its method only reads
  std::string via;  // the model's provider that would send it, if the sandbox would not
  Protocol protocol = Protocol::http;  // of a request
  std::string record_type;             // `SRV`, if it is only a look-up of the destination's name

  // Whether it stands for whatever a tool may ask of this host and of the names below it.
  bool roams() const { return !via.empty() && path == any_path; }
};

// How a question and the log say that `Attempt::body` is set.
inline constexpr std::string_view body_action = "body";

Attempt attempt_of(const Destination& destination, const RequestHead& request, bool plaintext);
// To PostgreSQL. The content names the database.
Attempt login_attempt(const Destination& destination, std::shared_ptr<const Content> content);
// `push refs/heads/a, delete refs/heads/b`, `method DELETE` for an override, or `body`, in
// printable ASCII. What does not fit in `limit` bytes becomes `and 7 more`.
std::string describe_actions(const Attempt& attempt, std::size_t limit);
bool has_same_actions(const Attempt& left, const Attempt& right);

// The host whose rules let a name be looked up: `a.test` for `_mongodb._tcp.a.test`, and for a name
// with no well-known service before it, that name.
Host host_behind(const Host& looked_up);

// The connection may be taken, and each request on it is to be judged.
struct Inspect {
  Protocol protocol = Protocol::http;
};

using Decision = std::variant<Grant, Ask, Refusal, Inspect>;

// Whether this very attempt has been let through with `once`.
enum class Consent { none, once };

// An immutable snapshot, indexed so that the number of rules hardly matters.
class Policy {
 public:
  // The hosts of the enabled credentials, and of the guards, are always inspected.
  Policy(PolicySettings settings, const std::vector<CredentialScope>& enabled);
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;

  // A connection gets `Inspect`, a refusal when no request on it could pass, or for a `tls` or
  // `tcp` rule a grant or a question. A request never gets `Inspect`. What a ceiling would not let
  // through is refused, and a tunnel that it would inspect is inspected.
  Decision decide(const Attempt& attempt, const Answers& answers,
                  Consent consent = Consent::none) const;

  // The refusal of the first ceiling that the attempt is above.
  std::optional<Refusal> ceiling_on(const Attempt& attempt) const;

  // A refusal must not advise a tunnel that a ceiling bars, nor blame the rules for the lack of
  // one.
  void correct_tunnel_advice(const Attempt& attempt, Refusal& refusal) const;

  // Gives the attempt's grant its `stand_ins`: those for which the same attempt is allowed too.
  void add_stand_ins(Grant& grant, const Attempt& attempt, const Answers& answers,
                     std::span<const Hostname> search_domains) const;

  // Whether an allow rule for that name has the address among its `addresses`.
  bool opens(const Hostname& name, const IpAddress& address) const;

  // The language in which a rule needs this request read, if one does. Without that content, such a
  // rule allows nothing, and under ask or deny it refuses.
  std::optional<Language> language_to_read(const Attempt& attempt) const;

  // Whether an allow rule lets this request to a model have that tool unconfined.
  bool names_tool(const Attempt& attempt, const std::string& tool) const;

  // False if every method gets the same decision there, whatever has been answered.
  bool tells_methods_apart(const Destination& destination) const;

  const PolicySettings& settings() const { return settings_; }
  // Of all its rules, the shared ones too.
  const RuleIndex& index() const { return index_; }

 private:
  class Evaluation;

  struct Bound {
    CeilingOwner owner;
    std::unique_ptr<const Policy> rules;
  };

  // These leave the ceilings aside.
  Decision decide_alone(const Attempt& attempt, const Answers& answers,
                        Consent consent = Consent::none) const;
  std::optional<Language> own_language_to_read(const Attempt& attempt) const;
  bool own_rule_names_tool(const Attempt& attempt, const std::string& tool) const;
  // Whether an allow rule there has that protocol, or `tcp`.
  bool names_protocol(const Destination& destination, Protocol protocol) const;

  // Narrows the decision to what the ceiling lets through, or gives the ceiling's refusal.
  static std::optional<Refusal> hold_under(const Bound& ceiling, const Attempt& attempt,
                                           Decision& decision);

  // Each gives a grant or a refusal.
  Decision decide_lookup(const Destination& asked, const Answers& answers) const;
  Decision decide_any_port(const Host& host, const Answers& answers) const;

  PolicySettings settings_;
  std::vector<Rule> credential_hosts_;
  RuleIndex index_;  // points into those two
  bool reads_content_ = false;
  std::vector<Bound> ceilings_;
};

// Whether the rule covers the attempt as an allow rule would: ports 80 and 443 unless it names one,
// and the path under every usual reading.
bool allows(const Rule& rule, const Attempt& attempt);
// The same for host and port alone.
bool allows_destination(const Rule& rule, const Destination& destination);
bool any_rule_names(const std::vector<Rule>& rules, const Destination& destination);

}  // namespace postern

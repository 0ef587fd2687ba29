// One request or tunnel, from its decision to its close. This is the one place that logs either.
#pragma once

#include "proxy/io/relay.hpp"
#include "proxy/session/session.hpp"
#include "proxy/wire/content/observation.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// What the decision record says besides the attempt and its verdict.
struct FlowNotes {
  std::string_view intake;  // a literal
  std::string source;       // the client's address, on a listener that others can reach
  bool inspected = false;
  bool ech = false;
  std::string other_name;  // the SNI or Host that disagreed
  std::vector<std::string> credentials;
  std::vector<std::string> keys;  // of the workspace; each may need a yes of its own
  std::vector<Earner> earners;    // of the issued tokens that it carries
  std::string program;            // a hint, on which no decision may rest
};

// What the close record says.
struct FlowOutcome {
  Traffic traffic;
  std::optional<Peer> peer;
  int status = 0;
  std::string origin_request_id;
  std::string lease;
  std::string model;
  Observed observed;
  std::optional<Tokens> tokens;
  bool tokens_estimated = false;
  bool unmasked = false;                  // its reply is searched for no credential; not logged
  WallTime lease_ends = WallTime::max();  // by a credential's `ttl`; not logged
};

class Flow final : public detail::ListHook, private UploadMeter {
 public:
  // With no attempt, nothing could be read that names a destination, and it can only be refused.
  Flow(Session& session, std::string id, std::optional<Attempt> attempt, FlowNotes notes,
       Spending::Seat& seat);
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  ~Flow() override;

  const std::optional<Attempt>& attempt() const { return attempt_; }
  // Before it is judged.
  void set_content(std::shared_ptr<const Content> content) {
    attempt_.value().content = std::move(content);
  }
  void note_empty_body() { attempt_.value().body = false; }
  // Before it is refused for a secret that its record would repeat.
  void conceal_request();
  // For a flow that `whole` asks for: its record names that one, and revoking it revokes both.
  void place_within(Flow& whole) { whole_ = &whole; }
  Consent consent() const { return consent_; }
  // For a flow that only serves another, so that one `once` covers both.
  void share_consent(Consent of_other) { consent_ = of_other; }
  FlowNotes& notes() { return notes_; }
  FlowOutcome& outcome() { return outcome_; }

  // Judges the attempt, and holds it while a question about it is open, or until `client_left`.
  Task<Verdict<Grant>> decide_or_ask(Task<> client_left);
  // Lets `log` refuse a request that the budget would cut short.
  void announce_upload(std::uint64_t head_bytes, const Framing& body);
  // And one that comes when the tokens are spent.
  void announce_tokens() { spends_tokens_ = true; }
  // For a second decision about a request that has been counted.
  void exempt_from_budget() { is_counted_ = false; }
  // Opens the flow, once the grant that `decide_or_ask` has just given is in the audit file.
  Task<Verdict<LoggedGrant>> log(Grant grant);
  // Logs a denial or, once the flow is open, notes why it failed. Only the first call counts.
  // Gives what the client may be told, which is `secret_leak` if the denial would repeat a secret.
  Refusal refuse(Refusal refusal);
  // The same for an open flow, when a flow within it has been refused and counted already.
  void note_failure(const Refusal& refusal);
  void spend(const Tokens& tokens);

  bool is_open() const { return stage_ == Stage::open; }
  // Finishes when an open flow is no longer allowed.
  Task<> revoked();
  bool is_revoked() const { return revocation_ != nullptr; }
  const Refusal& why_revoked() const { return *revocation_; }
  // Notes the peer that was reached, which a policy change meanwhile may have closed.
  Verdict<> reached(const Peer& peer);

 private:
  friend class Session;
  enum class Stage { undecided, open, denied };

  Task<Verdict<Grant>> authorize();
  Decision decide() const;
  Refusal withdrawal() const;
  void add_what_it_did(Record& close);
  void conceal_names(Refusal& refusal);
  void account_for(const Refusal& refusal);
  Record decision_record(Reason reason, std::string_view rule) const;
  Verdict<> still_allowed() const;
  void review();
  void revoke(Refusal refusal);
  Verdict<> enter_budget(const Grant& grant);
  Verdict<> admit_upload(std::uint64_t bytes) override;
  void log_progress();
  void add_traffic(Record& record) const;

  Session& session_;
  std::string id_;
  std::optional<Attempt> attempt_;
  FlowNotes notes_;
  FlowOutcome outcome_;
  Spending::Seat& seat_;  // its connection's
  Flow* whole_ = nullptr;
  std::uint64_t announced_bytes_ = 0;
  SharedCount* host_account_ = nullptr;
  Stage stage_ = Stage::undecided;
  Consent consent_ = Consent::none;
  std::vector<std::string> keys_once_;  // that `once` has let join it
  Protocol protocol_ = Protocol::http;
  Dialer::Reach reach_;  // until it has a peer
  bool awaits_answer_ = false;
  bool reviewed_ = false;
  bool spends_tokens_ = false;
  bool is_counted_ = true;
  Clock::time_point opened_at_;  // when it was last judged, before it was logged
  std::uint64_t bytes_at_last_progress_ = 0;
  std::unique_ptr<Refusal> failure_;
  std::unique_ptr<Refusal> revocation_;
  Signal revoked_;
};

}  // namespace postern

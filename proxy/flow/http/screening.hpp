#pragma once

#include "proxy/net/http/exchange.hpp"
#include "proxy/session/flow.hpp"
#include "proxy/wire/content/git.hpp"
#include "proxy/wire/content/method_override.hpp"

namespace postern {

// A client's exchange, of whose body a rule can read the start before the decision. Whoever reads
// the body afterwards still gets all of it.
class ScreenedExchange final : public ClientExchange {
 public:
  // `session_bytes` counts what all of a session's requests hold.
  ScreenedExchange(ClientExchange& client, std::size_t& session_bytes)
      : client_(client), session_bytes_(session_bytes) {}
  ~ScreenedExchange() override { session_bytes_ -= charged_; }

  // Reads as much of the body as the rules need, and tells the flow. Content that can't be read is
  // the policy's to refuse: this fails only if the body can't be received or held.
  Task<Verdict<>> read_content(const Session& session, Flow& flow);
  // If another method would not be allowed, has the body stop short of a `_method` field.
  // `taken`, here and below, is what has been read of the body already, to be signed.
  Verdict<> guard_method(const Session& session, const Attempt& attempt, std::string_view taken);
  // As `deny`, in the form that this kind of client shows to its user.
  Task<> turn_down(Flow& flow, Refusal refusal, std::string_view taken);

  Task<Verdict<std::string_view>> read_body() override;

  RequestHead& request() override { return client_.request(); }
  Fields take_trailers() override { return client_.take_trailers(); }
  void send_head(ResponseHead head) override { client_.send_head(std::move(head)); }
  void write_body(std::string_view piece) override { client_.write_body(piece); }
  void end_body(const Fields& trailers) override { client_.end_body(trailers); }
  Task<Result<>> drain() override { return client_.drain(); }
  Task<> reply_sent() override { return client_.reply_sent(); }
  void abort(Cut cut) override { client_.abort(cut); }
  Stream* switch_protocols(const ResponseHead& head) override {
    return client_.switch_protocols(head);
  }
  Task<> gone() override { return client_.gone(); }
  Task<> lost_interest() override { return client_.lost_interest(); }

 private:
  using Actions = Verdict<std::vector<Action>>;

  bool is_worth_searching_first(const Session& session, const Attempt& attempt);
  Task<Verdict<>> read_as(Language language, Flow& flow);
  Task<Actions> read_actions(const Attempt& attempt, Content& content);
  Task<Actions> read_git(Content& content);
  Task<Verdict<>> read_whole();
  Task<Verdict<>> read_more();
  Task<Verdict<std::string_view>> read_screened();
  Task<> discard_rest();
  Verdict<> charge(std::size_t bytes);

  ClientExchange& client_;
  std::size_t& session_bytes_;
  std::size_t charged_ = 0;
  std::size_t action_bytes_ = 0;
  std::string held_;
  std::size_t replayed_ = 0;
  bool ended_ = false;
  bool broken_ = false;  // the body can't be passed on
  bool is_lfs_batch_ = false;
  std::unique_ptr<PushReader> push_;
  std::optional<BodyOverrideSearch> search_;
};

}  // namespace postern

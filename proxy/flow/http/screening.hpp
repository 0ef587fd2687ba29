#pragma once

#include "proxy/flow/http/request_body.hpp"
#include "proxy/flow/llm/model_request.hpp"
#include "proxy/session/flow.hpp"
#include "proxy/wire/content/git.hpp"

namespace postern {

// What the rules need to know of a request's body before the decision.
class Screening {
 public:
  Screening(Connection& connection, Flow& flow, ClientExchange& client, RequestBody& body)
      : connection_(connection),
        session_(connection.session()),
        flow_(flow),
        client_(client),
        body_(body) {}

  // Holds as much of the body as the rules need, and tells the flow. Content that can't be read is
  // the policy's to refuse: this fails only if the body can't be received or held.
  Task<Verdict<>> read_content();
  // If another method would not be allowed, refuses a `_method` field in a body that is held. Gives
  // whether the body must still be searched for one as it streams.
  Verdict<bool> guard_method();
  // As `deny`, in the form that this kind of client shows to its user.
  Task<> turn_down(Refusal refusal);
  // Null unless an `llm` rule reads the request, which it goes on doing after the decision.
  ModelRequest* model() { return model_.get(); }

 private:
  using Actions = Verdict<std::vector<Action>>;

  const Attempt& attempt() const { return flow_.attempt().value(); }
  RequestHead& request() { return client_.request(); }
  bool is_worth_searching_first();
  Task<Verdict<>> read_as(Language language);
  Task<Verdict<>> read_model_request();
  Task<Actions> read_actions(Content& content);
  Task<Actions> read_git(Content& content);
  Task<Verdict<>> read_whole();

  Connection& connection_;
  Session& session_;
  Flow& flow_;
  ClientExchange& client_;
  RequestBody& body_;
  bool is_lfs_batch_ = false;
  std::unique_ptr<PushReader> push_;
  std::unique_ptr<ModelRequest> model_;
};

}  // namespace postern

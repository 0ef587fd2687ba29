#include "proxy/flow/llm/model_call.hpp"

#include "proxy/core/text.hpp"
#include "proxy/flow/http/leak_guard.hpp"
#include "proxy/policy/credentials/check.hpp"

namespace postern {
namespace {

// The request that the provider would make, as far as the checks look at it.
RequestHead head_of_reach(const Reach& reach) {
  RequestHead head{.method = reach.method, .target = reach.target};
  if (reach.with_key) head.fields.add("Authorization", "Bearer given-to-the-provider");
  return head;
}

}  // namespace

Task<Verdict<>> admit_within(Flow& flow, ClientExchange& client) {
  auto grant = co_await flow.decide_or_ask(client.lost_interest());
  if (!grant) co_return pass(grant);
  auto logged = co_await flow.log(std::move(*grant));
  if (!logged) co_return pass(logged);
  co_return {};
}

ModelCall::ModelCall(Connection& connection, ClientExchange& client, Flow& flow, LlmRoute route)
    : connection_(connection), client_(client), flow_(flow), route_(std::move(route)) {
  if (route_.spends_tokens()) flow_.announce_tokens();
}

void ModelCall::read_body_of(const RequestHead& head) {
  auto reader = LlmRequestReader::open(route_, head, findings_, [this](std::string_view id) {
    return connection_.live().batch_files.find(flow_.attempt().value().destination, id);
  });
  if (!reader) {
    fault_ = std::move(reader.error());
    return;
  }
  reader_ = std::move(*reader);
  guards_method_ = reader_->guards_method();
}

void ModelCall::read_message() {
  reader_ = LlmRequestReader::open_message(findings_);
}

Task<> ModelCall::read(std::string_view piece, bool last) {
  if (!reader_) co_return;
  auto caught_up = reader_->feed(piece);
  while (caught_up && !*caught_up) {
    co_await next_turn();
    caught_up = reader_->feed(piece);
  }
  if (!caught_up) {
    fault_ = std::move(caught_up.error());
  } else if (last) {
    if (auto whole = reader_->finish(); !whole) fault_ = std::move(whole.error());
    has_read_batch_file_ = reader_->has_read_batch_file();
    begins_reply_ = reader_->begins_reply();
  }
  if (last || fault_) reader_.reset();
  charge_ = MemoryCharge(findings_.memory_bytes() + (reader_ ? reader_->memory_bytes() : 0));
  if (!fault_ && flow_.outcome().model.empty()) flow_.outcome().model = findings_.model;
}

std::shared_ptr<const Content> ModelCall::take_content() {
  Content content{.language = Language::llm, .fault = fault_};
  if (!fault_) {
    const auto named = std::span(findings_.actions()).subspan(judged_actions_);
    content.actions.assign(named.begin(), named.end());
    if (named.empty()) content.actions.push_back({Verb::call});
  }
  judged_actions_ = findings_.actions().size();
  return std::make_shared<const Content>(std::move(content));
}

Task<Verdict<>> ModelCall::judge() {
  while (true) {
    // A request that was begun in time must not be finished long after the budget has gone.
    if (route_.spends_tokens()) {
      if (auto left = connection_.session().spending().check_tokens(); !left) co_return left;
    }
    const bool has_content = fault_ || judged_actions_ < findings_.actions().size();
    if (!has_content && judged_reaches_ == findings_.reaches().size()) break;
    auto next =
        has_content ? judge_late_content() : judge_reach(findings_.reaches()[judged_reaches_++]);
    auto allowed = co_await next;
    if (!allowed) co_return allowed;
  }
  if (flow_.is_revoked()) co_return std::unexpected(flow_.why_revoked());
  co_return {};
}

Task<Verdict<>> ModelCall::judge_late_content() {
  Flow& part = begin_part(flow_.attempt().value());
  part.set_content(take_content());
  part.exempt_from_budget();
  if (const auto watch = connection_.session().workspace().watch()) {
    if (auto clean = check_actions_for_leak(*watch, part); !clean) {
      co_return refuse_for(part, std::move(clean.error()));
    }
  }
  auto admitted = co_await admit_within(part, client_);
  if (!admitted) co_return refuse_for(part, std::move(admitted.error()));
  // The rule may have gone meanwhile, but nothing more of this body can be judged.
  if (fault_) co_return std::unexpected(*fault_);
  co_return {};
}

Task<Verdict<>> ModelCall::judge_reach(Reach reach) {
  const Session& session = connection_.session();
  // Its domains then don't matter, so it is judged as if it had none.
  if (!reach.tool.empty() && session.policy().names_tool(flow_.attempt().value(), reach.tool)) {
    co_return findings_.add_unconfined(reach.tool);
  }
  const RequestHead head = head_of_reach(reach);
  Attempt attempt = attempt_of(reach.destination, head, reach.plaintext);
  attempt.via = flow_.attempt().value().destination.host.to_string();
  if (const auto language = session.policy().language_to_read(attempt)) {
    const Refusal unseen{Reason::not_allowed, "it is the provider that would send it"};
    attempt.content = std::make_shared<const Content>(Content{*language, {}, {}, unseen});
  }
  Flow& part = begin_part(std::move(attempt));
  part.notes().intake = "provider";
  part.announce_upload(reach.target.size(), {});
  // Late in a body, this is logged before the body's own search gets there.
  if (const auto watch = connection_.session().workspace().watch()) {
    if (auto clean = check_head_for_leak(*watch, head, part); !clean) {
      co_return refuse_for(part, std::move(clean.error()));
    }
  }

  const auto transport = reach.plaintext ? Transport::plain : Transport::tls;
  auto keys = check_credentials(*session.credentials(), reach.destination, transport, head);
  Verdict<> allowed;
  if (keys) {
    allowed = co_await admit_within(part, client_);
  } else {
    allowed = pass(keys);
  }
  if (allowed) allowed = part.outcome().traffic.count_out(reach.target.size());
  if (allowed) co_return allowed;
  co_return refuse_for(part, std::move(allowed.error()));
}

Flow& ModelCall::begin_part(Attempt attempt) {
  Flow& part = parts_.emplace_back(connection_, std::move(attempt)).flow;
  part.place_within(flow_);
  return part;
}

std::unexpected<Refusal> ModelCall::refuse_for(Flow& part, Refusal refusal) {
  refusal = part.refuse(std::move(refusal));
  const Attempt& attempt = part.attempt().value();
  if (!attempt.via.empty()) {
    refusal.detail = fmt::format("it asks the provider to reach {}: {}",
                                 attempt.destination.to_string(), refusal.detail);
  }
  flow_.note_failure(refusal);
  return std::unexpected(std::move(refusal));
}

void ModelCall::note_sent() {
  if (route_.spends_tokens() && begins_reply_) meter_.begin(findings_.size);
}

}  // namespace postern

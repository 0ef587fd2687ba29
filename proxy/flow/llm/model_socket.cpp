#include "proxy/flow/llm/model_socket.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/http/leak_guard.hpp"
#include "proxy/flow/llm/model_call.hpp"
#include "proxy/wire/http/websocket_frames.hpp"
#include "proxy/wire/llm/errors.hpp"

namespace postern {
namespace {

// One message of the client's, and then its reply.
struct Turn {
  enum class Stage { held, sending, dropped };

  Turn(Connection& connection, ClientExchange& handshake, Flow& socket)
      : flow(connection.begin_request(socket.attempt())),
        call(connection, handshake, flow, {LlmApi::openai, LlmWork::stream}) {
    flow.place_within(socket);
    call.read_message();
  }

  Flow flow;
  ModelCall call;
  Stage stage = Stage::held;
  MemoryCharge charge{sizeof(Turn)};
};

bool ends_model_reply(std::string_view type) {
  return type == "response.completed" || type == "response.incomplete" ||
         type == "response.failed" || type == "error";
}

class ModelSocket final : public RelayFilter {
 public:
  ModelSocket(Connection& connection, ClientExchange& handshake, Flow& socket, Stream& client)
      : connection_(connection), handshake_(handshake), socket_(socket), client_(client) {}
  ~ModelSocket() override { reply_.end_document(); }

  Task<Verdict<std::string_view>> outbound(std::string_view input) override {
    cleared_.clear();
    while (!input.empty()) {
      const auto part = sent_.next(input);
      if (!part) {
        co_return refuse(Reason::bad_request, "a rule must read its WebSocket frames, but {}",
                         part.error().message);
      }
      if (!*part) break;
      append_all((*part)->is_control ? cleared_ : held_, {(*part)->header, (*part)->payload});
      if ((*part)->is_control) continue;
      auto taken = co_await take(**part);
      if (!taken) co_return pass(taken);
    }
    charge_ = MemoryCharge(held_.capacity() + cleared_.capacity() + plain_.capacity());
    co_return cleared_;
  }

  Verdict<> inbound(std::string_view input) override {
    while (!input.empty()) {
      const auto part = received_.next(input);
      if (!part) {
        return refuse(Reason::origin_failed, "a WebSocket frame can't be read for its usage: {}",
                      part.error().message);
      }
      if (!*part || (*part)->is_control) continue;
      reply_.read((*part)->payload);
      if ((*part)->ends_message()) reply_.end_document();
    }
    received_more_.notify();
    return {};
  }

 private:
  Task<Verdict<>> take(FrameReader::Part part) {
    if (sending_.empty()) sending_.emplace_back(connection_, handshake_, socket_);
    Turn& turn = sending_.front();
    const bool last = part.ends_message();
    if (turn.stage != Turn::Stage::dropped) {
      sent_.unmask(part, plain_);
      co_await turn.call.read(plain_, last);
      if (turn.stage == Turn::Stage::held && !last && held_.size() <= limits::llm_held_bytes) {
        co_return {};
      }
      auto allowed = co_await judge(turn);
      if (!allowed) allowed = co_await turn_down(turn, std::move(allowed.error()));
      if (!allowed) co_return allowed;
    }
    if (turn.stage == Turn::Stage::sending) cleared_ += held_;
    held_.clear();
    if (last) end_message(turn);
    co_return {};
  }

  Task<Verdict<>> judge(Turn& turn) {
    if (turn.stage == Turn::Stage::held) {
      turn.flow.set_content(turn.call.take_content());
      if (const auto watch = connection_.session().workspace().watch()) {
        if (auto clean = check_actions_for_leak(*watch, turn.flow); !clean) co_return clean;
      }
      if (awaited_.size() >= limits::llm_open_replies) {
        co_return refuse(Reason::limit_exceeded, "{} replies are open on this WebSocket",
                         awaited_.size());
      }
      if (auto room = connection_.live().holdings->check_memory(); !room) {
        co_return refuse(Reason::limit_exceeded, "{}", room.error().message);
      }
      auto admitted = co_await admit_within(turn.flow, handshake_);
      if (!admitted) co_return admitted;
    }
    auto allowed = co_await turn.call.judge();
    if (allowed) turn.stage = Turn::Stage::sending;
    co_return allowed;
  }

  // A message that has begun can't be taken back, so it must never end.
  Task<Verdict<>> turn_down(Turn& turn, Refusal refusal) {
    refusal = turn.flow.refuse(std::move(refusal));
    const bool has_begun = std::exchange(turn.stage, Turn::Stage::dropped) == Turn::Stage::sending;
    const auto event = llm_error_event(handshake_.request(), refusal.reason,
                                       trim(denial_text(turn.flow.attempt(), refusal)));
    std::string frames;
    write_frame_header(Opcode::text, true, event.size(), frames);
    frames += event;
    if (has_begun) {
      constexpr std::string_view policy_violation = "\x03\xf0";
      write_frame_header(Opcode::close, true, policy_violation.size(), frames);
      frames += policy_violation;
    }
    while (!received_.is_between_messages()) co_await received_more_;
    client_.send(frames);
    if (has_begun) {
      co_await client_.close_gracefully();
    } else {
      const auto drained = co_await client_.drain();
      if (drained) co_return {};
    }
    co_return std::unexpected(std::move(refusal));
  }

  void end_message(Turn& turn) {
    std::string().swap(held_);
    std::string().swap(plain_);
    if (turn.stage == Turn::Stage::sending) {
      turn.call.note_sent();
      ++sent_since_quiet_;
      if (turn.call.begins_reply()) awaited_.splice(awaited_.end(), sending_);
    }
    sending_.clear();
  }

  // Replies are taken to come in order. If they don't, flows swap their counts and the sum holds.
  void count(const ReplyEvent& event) {
    if (awaited_.empty() && !unasked_) {
      if (!event.type.starts_with("response.") || event.type.starts_with("response.steer") ||
          event.type.starts_with("response.inject")) {
        return;
      }
      // The provider begins some by itself, as after a `response.steer`.
      unasked_.emplace(socket_).begin({.is_streamed = true});
    }
    TokenMeter& meter = unasked_ ? *unasked_ : awaited_.front().call.meter();
    meter.count(event);
    if (!ends_model_reply(event.type)) return;
    // Otherwise a bad message could make a good one free.
    if (event.type == "error" && sent_since_quiet_ <= 1) meter.note_status(event.status);
    if (unasked_) {
      unasked_.reset();
    } else {
      awaited_.pop_front();
    }
    if (awaited_.empty()) sent_since_quiet_ = 0;
  }

  Connection& connection_;
  ClientExchange& handshake_;
  Flow& socket_;
  Stream& client_;
  FrameReader sent_{FrameReader::Sender::client};
  FrameReader received_{FrameReader::Sender::server};
  Signal received_more_;
  std::string held_;  // frames of the message that is being sent, until they are judged
  std::string plain_;
  std::string cleared_;
  MemoryCharge charge_;
  std::list<Turn> sending_;  // one at most
  std::list<Turn> awaited_;
  std::optional<TokenMeter> unasked_;
  std::size_t sent_since_quiet_ = 0;
  ReplyJson reply_{[this](const ReplyEvent& event) { count(event); }};
};

}  // namespace

std::unique_ptr<RelayFilter> judge_model_socket(Connection& connection, ClientExchange& handshake,
                                                Flow& socket, Stream& client) {
  return std::make_unique<ModelSocket>(connection, handshake, socket, client);
}

}  // namespace postern

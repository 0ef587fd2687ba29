#include "proxy/flow/llm/model_request.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/llm/model_socket.hpp"
#include "proxy/flow/memory.hpp"
#include "proxy/wire/llm/errors.hpp"
#include "proxy/wire/llm/reply_reader.hpp"

namespace postern {
namespace {

class ReadUsage final : public BodyFilter {
 public:
  ReadUsage(const ResponseHead& head, TokenMeter& meter, TakeReplyEvent take)
      : meter_(meter), reader_(head.fields, std::move(take)) {}
  ~ReadUsage() override { read_rest(); }

  Verdict<std::string_view> feed(std::string_view piece) override {
    meter_.count_bytes(piece.size());
    // An event is read once it has been sent on.
    if (unread_.size() + piece.size() <= most_unread_bytes) {
      unread_ += piece;
      later_.schedule_after_writes();
    } else {
      catch_up();
      reader_.feed(piece);
    }
    decoder_charge_ = MemoryCharge(reader_.memory_bytes());
    return piece;
  }
  // Before the client has the reply's end, and so before its next request.
  Verdict<std::string_view> finish(Fields& /*trailers*/) override {
    read_rest();
    meter_.settle();
    return {};
  }
  std::size_t piece_limit() const override { return reader_.piece_limit(); }

 private:
  static constexpr std::size_t most_unread_bytes = 2 * limits::kib;

  void catch_up() {
    reader_.feed(unread_);
    unread_.clear();
  }
  void read_rest() {
    catch_up();
    reader_.finish();
  }

  TokenMeter& meter_;
  LlmReplyReader reader_;
  std::string unread_;
  MemoryCharge decoder_charge_;
  EndOfTurn later_{[this] { catch_up(); }};
};

}  // namespace

ModelRequest::ModelRequest(Connection& connection, ClientExchange& client, Flow& flow,
                           RequestBody& body, LlmRoute route)
    : connection_(connection),
      client_(client),
      flow_(flow),
      body_(body),
      has_request_(route.work != LlmWork::none),
      call_(connection, client, flow, std::move(route)) {
  if (has_request_) call_.read_body_of(client.request());
}

Task<Verdict<std::shared_ptr<const Content>>> ModelRequest::read_start() {
  while (call_.is_readable() && !body_.is_held() && body_.held().size() <= limits::llm_held_bytes) {
    auto more = co_await body_.hold_more();
    if (!more) co_return pass(more);
  }
  read_bytes_ = body_.held().size();
  has_read_all_ = body_.is_held() || client_.request().framing.is_length_of(read_bytes_);
  co_await call_.read(body_.held(), has_read_all_);
  co_return call_.take_content();
}

Task<Verdict<std::string_view>> ModelRequest::read_body() {
  auto piece = co_await body_.read_body();
  if (!piece) co_return piece;
  given_bytes_ += piece->size();
  // With a stated length, the provider needs no mark of the end.
  const bool last = piece->empty() || client_.request().framing.is_length_of(given_bytes_);
  // A piece that was read is judged here or never, so none may be kept to be sent again.
  static_assert(limits::replayed_body_bytes < limits::llm_held_bytes);
  if (!has_read_all_ && (last || given_bytes_ > read_bytes_)) {
    // The start has been read. If a signature has held more, it ends within a piece.
    const auto unread = piece->substr(piece->size() - (given_bytes_ - read_bytes_));
    read_bytes_ = given_bytes_;
    has_read_all_ = last;
    co_await call_.read(unread, last);
    auto allowed = co_await call_.judge();
    if (!allowed) co_return pass(allowed);
  }
  if (last) call_.note_sent();
  co_return piece;
}

std::unique_ptr<BodyFilter> ModelRequest::reply_filter(const ResponseHead& head) {
  if (!has_request_) return nullptr;
  call_.note_sent();
  call_.meter().note_status(static_cast<std::uint64_t>(head.status));
  const bool is_stored = head.status < 300;
  return std::make_unique<ReadUsage>(head, call_.meter(), [this, is_stored](const auto& event) {
    call_.meter().count(event);
    if (is_stored && call_.has_read_batch_file() && !event.id.empty()) {
      connection_.live().batch_files.remember(flow_.attempt().value().destination, event.id,
                                              call_.findings());
      share_news(connection_.live());
    }
  });
}

std::unique_ptr<RelayFilter> ModelRequest::socket_filter(Stream& client) {
  return judge_model_socket(connection_, client_, flow_, client);
}

void deny_model_request(Session& session, Flow& flow, ClientExchange& client,
                        const Refusal& cause) {
  const Refusal refusal = flow.refuse(cause);
  ResponseHead head = denial_head(refusal);
  head.status = llm_error_status(client.request(), refusal.reason);
  head.phrase = phrase_of(head.status);
  head.fields.add("Content-Type", "application/json");
  // The SDKs would try again, and an agent for minutes.
  if (refusal.reason == Reason::budget_exceeded && !session.spending().check_tokens()) {
    head.fields.add("X-Should-Retry", "false");
  }
  const auto text = denial_text(flow.attempt(), refusal);
  send_text_reply(client, std::move(head),
                  llm_error_body(client.request(), refusal.reason, trim(text)));
}

}  // namespace postern

#include "proxy/net/http/http2_origin.hpp"

#include "proxy/core/limits.hpp"

namespace postern {

// A base, so that the connection outlives the base that is its stream.
struct Http2OriginHold {
  std::shared_ptr<Http2Origin> origin;
};

class Http2Origin::StreamExchange final : private Http2OriginHold,
                                          public OriginExchange,
                                          private Http2Stream {
 public:
  explicit StreamExchange(Http2Origin& owner)
      : Http2OriginHold{owner.shared_from_this()},
        Http2Stream(owner.http2_),
        reused_(owner.has_answered_) {
    ++origin->exchanges_;
  }
  ~StreamExchange() override { --origin->exchanges_; }

  const Peer& peer() const override { return origin->peer(); }
  HttpVersion version() const override { return HttpVersion::http2; }

  void send_head(const RequestHead& head) override {
    answers_head_ = head.method == "HEAD";
    send_request(FieldList(head, peer().verified() ? "https" : "http"), head.framing.has_body());
  }
  void write_body(std::string_view piece) override { send_piece(piece); }
  void end_body(const Fields& trailers) override { send_end(trailers); }
  Task<Result<>> drain() override { return await_room(); }

  Task<Verdict<ResponseHead>> read_head() override {
    while (heads_read_ == heads_.size()) {
      if (auto cause = failure()) co_return std::unexpected(std::move(*cause));
      co_await arrival();
    }
    co_return std::move(heads_[heads_read_++]);
  }
  Task<Verdict<std::string_view>> read_body() override {
    return bodiless_ ? no_body() : receive_piece();
  }
  Fields take_trailers() override { return take_received_trailers(); }

  bool went_stale() const override {
    return reused_ && heads_.empty() && closed() && !close_code();
  }
  bool refused() const override {
    return heads_.empty() && closed() && (!sent_head() || close_code() == NGHTTP2_REFUSED_STREAM);
  }
  Cut cut() const override { return Cut::close; }

 private:
  static Task<Verdict<std::string_view>> no_body() { co_return std::string_view(); }

  bool on_head(FieldBlock& block, bool ends) override {
    if (has_final_head_) return false;
    origin->has_answered_ = true;
    auto head = block.take_response(ends, answers_head_);
    if (head && heads_.size() > limits::interim_replies) {
      head = refuse(Reason::origin_failed, "it has too many interim replies");
    }
    if (!head) {
      reject(std::move(head.error()));
      return true;
    }
    has_final_head_ = !head->is_interim();
    bodiless_ = head->framing.kind == Framing::Kind::none;
    heads_.push_back(std::move(*head));
    return true;
  }

  std::vector<ResponseHead> heads_;
  std::size_t heads_read_ = 0;
  bool reused_;
  bool answers_head_ = false;
  bool has_final_head_ = false;
  bool bodiless_ = false;
};

Task<> Http2Origin::run() {
  // Each exchange reports the failure that it meets.
  [[maybe_unused]] const auto served = co_await http2_.run(limits::origin_idle_time);
  dialled_.stream->finish_sending();
  dialled_.stream->push();
}

std::unique_ptr<OriginExchange> Http2Origin::open_exchange() {
  return std::make_unique<StreamExchange>(*this);
}

}  // namespace postern

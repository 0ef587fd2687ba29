#include "proxy/flow/http/leak_guard.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/wire/http/websocket_frames.hpp"

namespace postern {
namespace {

class StopAtLeak final : public BodyFilter {
 public:
  StopAtLeak(std::shared_ptr<const SecretWatch> watch, bool holds_back)
      : watch_(std::move(watch)), holds_back_(holds_back) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    auto cleared = stream_.feed(piece);
    if (!cleared) return cleared;
    charge_ = MemoryCharge(cleared->size() + stream_.held().size());
    return holds_back_ ? *cleared : piece;
  }
  Verdict<std::string_view> finish(Fields& trailers) override {
    if (auto clean = watch_->check(trailers); !clean) return pass(clean);
    return holds_back_ ? stream_.held() : std::string_view();
  }

 private:
  std::shared_ptr<const SecretWatch> watch_;
  bool holds_back_;
  StreamWatch stream_{watch_};
  MemoryCharge charge_;
};

class StopAtLeakInFrames final : public RelayFilter {
 public:
  StopAtLeakInFrames(std::shared_ptr<const SecretWatch> watch, std::unique_ptr<RelayFilter> next)
      : messages_(watch), controls_(std::move(watch)), next_(std::move(next)) {}

  Task<Verdict<std::string_view>> outbound(std::string_view input) override {
    if (auto clean = search(input); !clean) co_return pass(clean);
    if (!next_) co_return input;
    co_return co_await next_->outbound(input);
  }
  Verdict<> inbound(std::string_view input) override {
    return next_ ? next_->inbound(input) : Verdict<>();
  }

 private:
  Verdict<> search(std::string_view input) {
    std::string plain;
    while (!input.empty()) {
      const auto part = frames_.next(input);
      if (!part) {
        return refuse(Reason::bad_request, "a WebSocket frame can't be searched for secrets: {}",
                      part.error().message);
      }
      if (!*part) break;
      frames_.unmask(**part, plain);
      auto cleared = ((*part)->is_control ? controls_ : messages_).feed(plain);
      if (!cleared) return pass(cleared);
    }
    return {};
  }

  FrameReader frames_{FrameReader::Sender::client};
  StreamWatch messages_;
  StreamWatch controls_;
  std::unique_ptr<RelayFilter> next_;
};

}  // namespace

Verdict<> check_head_for_leak(const SecretWatch& watch, const RequestHead& request, Flow& flow) {
  for (const auto* part : {&request.method, &request.authority, &request.target}) {
    auto clean = watch.check(*part);
    if (clean) continue;
    flow.conceal_request();
    return clean;
  }
  return watch.check(request.fields);
}

Verdict<> check_actions_for_leak(const SecretWatch& watch, Flow& flow) {
  auto clean = watch.check(describe_actions(flow.attempt().value(), SIZE_MAX));
  if (!clean) flow.conceal_request();
  return clean;
}

Task<Verdict<>> check_held_body_for_leak(const SecretWatch& watch, const RequestHead& request,
                                         RequestBody& body, Flow& flow) {
  if (request.framing.kind == Framing::Kind::length && !request.fields.find("Expect") &&
      !body.is_broken()) {
    // One that is long or slow is searched as it streams.
    auto held =
        co_await within(limits::judged_body_time, body.hold_all(limits::searched_first_bytes));
    if (held && !*held) co_return pass(*held);
  }
  if (auto clean = check_actions_for_leak(watch, flow); !clean) co_return clean;
  co_return watch.check(body.held());
}

std::unique_ptr<BodyFilter> leak_filter(std::shared_ptr<const SecretWatch> watch,
                                        const RequestHead& request) {
  const bool may_be_dialogue =
      request.version == HttpVersion::http2 && request.framing.kind != Framing::Kind::length;
  return std::make_unique<StopAtLeak>(std::move(watch), !may_be_dialogue);
}

std::unique_ptr<RelayFilter> leak_filter(std::shared_ptr<const SecretWatch> watch,
                                         std::unique_ptr<RelayFilter> next) {
  return std::make_unique<StopAtLeakInFrames>(std::move(watch), std::move(next));
}

}  // namespace postern

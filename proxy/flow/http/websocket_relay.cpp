#include "proxy/flow/http/websocket_relay.hpp"

#include "proxy/flow/denial.hpp"
#include "proxy/wire/http/websocket.hpp"

namespace postern {
namespace {

// The origin's stream as the client may see it.
class MaskedFrames final : public Stream {
 public:
  MaskedFrames(Stream& origin, std::shared_ptr<const Mask> mask)
      : origin_(origin), masker_(std::move(mask)) {}

  Result<Received> receive_now() override {
    while (readable_) {
      std::string cleared;
      readable_ = masker_.feed(origin_.input().view(), cleared);
      origin_.input().consume(origin_.input().size());
      if (!cleared.empty()) {
        input().append(cleared);
        return Received::data;
      }
      if (!readable_) break;
      auto received = origin_.receive_now();
      if (received != Received::data) return received;
    }
    return fail("{}", readable_.error().detail);
  }
  void send(std::string_view bytes) override { origin_.send(bytes); }
  void finish_sending() override { origin_.finish_sending(); }
  void push() override { origin_.push(); }
  void shrink() override {
    Stream::shrink();
    origin_.shrink();
  }
  Socket& socket() override { return origin_.socket(); }

  const Verdict<>& readable() const { return readable_; }

 private:
  Stream& origin_;
  WebSocketMasker masker_;
  Verdict<> readable_;
};

}  // namespace

Task<Verdict<>> relay_websocket(Stream& client, Stream& origin, std::shared_ptr<const Mask> mask,
                                RelayFilter* filter, Traffic& traffic) {
  const auto masked = mask ? std::make_unique<MaskedFrames>(origin, std::move(mask)) : nullptr;
  Stream& source = masked ? *masked : origin;
  const auto carried = co_await relay(client, source, traffic, filter);
  if (filter != nullptr && filter->refusal) co_return std::unexpected(*filter->refusal);
  if (masked && !masked->readable()) co_return std::unexpected(masked->readable().error());
  if (!carried) co_return std::unexpected(broken_relay(origin, carried.error()));
  co_return {};
}

}  // namespace postern

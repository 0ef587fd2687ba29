#include "proxy/io/relay.hpp"

#include "proxy/io/pipe.hpp"

namespace postern {
namespace {

// For a smaller piece, copying costs less than a pipe.
constexpr std::size_t bulk_piece_bytes = 8192;

class OneWay {
 public:
  OneWay(Stream& from, Stream& to, Traffic& traffic, RelayFilter* filter, bool outbound)
      : from_(from), to_(to), traffic_(traffic), filter_(filter), outbound_(outbound) {}

  // A side that takes no more may still have sent something, so only a failed read is a failure.
  Task<Result<>> carry() {
    const bool can_splice =
        filter_ == nullptr && &from_ == &from_.socket() && &to_ == &to_.socket();
    while (true) {
      const auto size = from_.input().size();
      std::string_view piece = from_.input().view();
      if (filter_ != nullptr) {
        const auto passed = co_await filtered(piece);
        if (!passed) co_return fail("it was refused");
        piece = *passed;
      }
      if (!count(piece.size())) co_await forever();
      to_.send(piece);
      from_.input().consume(size);
      {
        auto sending = can_splice && size >= bulk_piece_bytes ? splice_bulk() : drain();
        auto goes_on = co_await sending;
        if (!goes_on) co_return pass(goes_on);
        if (!*goes_on) co_return {};
      }
      auto received = co_await from_.receive();
      if (received == Received::data) continue;
      if (received) to_.finish_sending();
      co_await to_.flush();
      if (!received) co_return pass(received);
      co_return {};
    }
  }

 private:
  Task<std::optional<std::string_view>> filtered(std::string_view piece) {
    Verdict<std::string_view> passed = piece;
    if (outbound_) {
      passed = co_await filter_->outbound(piece);
    } else if (auto read = filter_->inbound(piece); !read) {
      passed = pass(read);
    }
    if (passed) co_return *passed;
    filter_->refusal = std::move(passed.error());
    co_return std::nullopt;
  }

  // After a refusal, the caller waits to be cancelled by the flow's revocation.
  bool count(std::size_t bytes) {
    if (outbound_) return traffic_.count_out(bytes).has_value();
    traffic_.count_in(bytes);
    return true;
  }

  // These give whether the other side takes more.
  Task<Result<bool>> drain() {
    const auto drained = co_await to_.drain();
    co_return drained.has_value();
  }

  Task<Result<bool>> splice_bulk() {
    from_.shrink();
    auto sent = co_await to_.flush();
    for (bool in_bulk = true; sent && in_bulk;) {
      co_await from_.socket().watch().readable();
      auto pipe = Pipe::borrow();
      if (!pipe) break;
      if (auto filled = pipe->fill_from(from_.socket().fd()); !filled) co_return pass(filled);
      if (pipe->size() == 0) break;
      if (!count(pipe->size())) co_await forever();
      in_bulk = pipe->size() >= bulk_piece_bytes;
      sent = co_await to_.socket().send_from(*pipe);
    }
    co_return sent.has_value();
  }

  Stream& from_;
  Stream& to_;
  Traffic& traffic_;
  RelayFilter* filter_;
  bool outbound_;
};

struct ResetUnlessWhole {
  ~ResetUnlessWhole() {
    if (whole) return;
    client.socket().reset_on_close();
    origin.socket().reset_on_close();
  }
  Stream& client;
  Stream& origin;
  bool whole = false;
};

}  // namespace

Task<Result<>> relay(Stream& client, Stream& origin, Traffic& traffic, RelayFilter* filter) {
  ResetUnlessWhole guard{client, origin};
  OneWay out(client, origin, traffic, filter, true);
  OneWay in(origin, client, traffic, filter, false);
  auto carried = co_await both(out.carry(), in.carry());
  guard.whole = carried.has_value();
  co_return carried;
}

}  // namespace postern

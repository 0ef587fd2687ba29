// Finds the usage in a model's reply, or in one event of it.
#pragma once

#include <array>
#include <functional>

#include "proxy/core/tokens.hpp"
#include "proxy/wire/llm/json_stream.hpp"

namespace postern {

// What one object at the top of a reply says. It holds none of the model's text.
struct ReplyEvent {
  std::string type;
  std::string id;
  std::uint64_t status = 0;  // of an error on a WebSocket
  Tokens usage;              // so far
  bool has_final_usage = false;
  bool is_provisional = false;  // a later event may say that some of the input was cached
  std::uint64_t text_bytes = 0;
};

using TakeReplyEvent = std::function<void(const ReplyEvent&)>;

// Usage counts only where the APIs put it, which is nowhere that a model can write.
class ReplyJson final : private JsonStream {
 public:
  explicit ReplyJson(TakeReplyEvent take);

  // What is not JSON has no events.
  void read(std::string_view piece);
  // Gives what there is of an event that was cut short, and begins the next document.
  void end_document();
  using JsonStream::is_within_document;

 private:
  Place place_of(Place object, std::string_view key, std::uint64_t& notes) override;
  bool reads_text(Place place) const override;
  void take(Place place, const Scalar& scalar) override;
  void enter_object(Place place) override;
  void leave_object(Place place) override;
  void end_event();

  // As the API gives them, by place. The second set is the sum over `iterations`.
  using Counts = std::array<std::uint64_t, 8>;

  TakeReplyEvent take_;
  ReplyEvent event_;
  std::array<Counts, 2> counts_{};
  bool in_event_ = false;
  bool in_iteration_ = false;
  bool usage_is_early_ = false;
  bool usage_is_running_ = false;
  bool has_finished_ = false;
};

}  // namespace postern

#include "proxy/wire/llm/reply_json.hpp"

#include <algorithm>
#include <tuple>

namespace postern {
namespace {

namespace reply_place {

enum Place : std::uint8_t {
  none,
  input,
  output,
  total,
  cache_read,  // these two are apart from `input`
  cache_write,
  input_cache_read,  // and these two a part of it
  input_cache_write,
  event,
  response,
  message,
  usage,
  early_usage,    // more may follow
  running_usage,  // the last one counts
  details,
  iteration,
  type,
  id,
  status,
  part,
  text,
  finish_reason,
};

struct Member {
  Place object;
  std::string_view key;
  Place place;
};

constexpr auto members = std::to_array<Member>({
    {event, "type", type},
    {event, "id", id},
    {event, "status", status},
    {event, "usage", usage},
    {event, "usageMetadata", running_usage},
    {event, "response", response},
    {event, "message", message},
    {response, "usage", usage},
    {message, "usage", early_usage},
    {usage, "input_tokens", input},
    {usage, "prompt_tokens", input},
    {usage, "promptTokenCount", input},
    {usage, "toolUsePromptTokenCount", input},
    {usage, "output_tokens", output},
    {usage, "completion_tokens", output},
    {usage, "candidatesTokenCount", output},
    {usage, "thoughtsTokenCount", output},
    {usage, "total_tokens", total},
    {usage, "totalTokenCount", total},
    {usage, "cache_read_input_tokens", cache_read},
    {usage, "cache_creation_input_tokens", cache_write},
    {usage, "cachedContentTokenCount", input_cache_read},
    {usage, "input_tokens_details", details},
    {usage, "prompt_tokens_details", details},
    {usage, "iterations", iteration},
    {details, "cached_tokens", input_cache_read},
    {details, "cache_write_tokens", input_cache_write},
    {part, "finishReason", finish_reason},
    {part, "text", text},
    {part, "delta", text},
    {part, "content", text},
    {part, "thinking", text},
    {part, "reasoning_content", text},
    {part, "partial_json", text},
    {part, "arguments", text},
});

const Member* member_of(Place object, std::string_view key) {
  const auto* found = std::ranges::find_if(
      members, [&](const Member& member) { return member.object == object && member.key == key; });
  return found == members.end() ? nullptr : found;
}

// So that no sum overflows.
constexpr std::uint64_t most_tokens = std::uint64_t{1} << 36U;

Tokens tokens_of(const auto& counts) {
  const auto within_input = counts[input_cache_read] + counts[input_cache_write];
  Tokens tokens{.in = counts[input],
                .out = counts[output],
                .cached = std::max(counts[cache_read], counts[input_cache_read]),
                .cache_write = std::max(counts[cache_write], counts[input_cache_write])};
  // A gateway may give both kinds, and then means the second.
  if (within_input > 0) tokens.in -= std::min(tokens.in, tokens.cached + tokens.cache_write);
  // Some have reasoning in the total alone.
  tokens.out += counts[total] - std::min(counts[total], tokens.total());
  return tokens;
}

}  // namespace reply_place

}  // namespace

ReplyJson::ReplyJson(TakeReplyEvent take)
    : JsonStream(reply_place::event), take_(std::move(take)) {}

void ReplyJson::read(std::string_view piece) {
  std::ignore = feed(piece);
}

void ReplyJson::end_document() {
  if (in_event_) end_event();
  restart();
}

JsonStream::Place ReplyJson::place_of(Place object, std::string_view key,
                                      std::uint64_t& /*notes*/) {
  using namespace reply_place;
  const auto kind = static_cast<reply_place::Place>(object);
  const bool counts = kind >= usage && kind <= iteration;
  const auto* member = member_of(counts && kind != details ? usage : kind, key);
  if (member == nullptr && !counts && kind != part) member = member_of(part, key);
  if (member != nullptr) return member->place;
  return counts ? none : part;
}

bool ReplyJson::reads_text(Place place) const {
  return place == reply_place::type || place == reply_place::id;
}

void ReplyJson::take(Place place, const Scalar& scalar) {
  using namespace reply_place;
  if (!in_event_) return;
  if (scalar.kind == Scalar::Kind::count) {
    if (place == status) event_.status = scalar.value;
    if (place >= event) return;
    auto& count = counts_.at(in_iteration_ ? 1 : 0).at(place);
    count = std::min(count + std::min(scalar.value, most_tokens), most_tokens);
  } else if (scalar.kind == Scalar::Kind::text) {
    if (place == type) event_.type = scalar.text;
    if (place == id) event_.id = scalar.text;
    if (place == text) event_.text_bytes += scalar.value;
    if (place == finish_reason) has_finished_ = true;
  }
}

void ReplyJson::enter_object(Place place) {
  if (place == reply_place::event) in_event_ = true;
  if (place == reply_place::early_usage) usage_is_early_ = true;
  if (place == reply_place::running_usage) usage_is_running_ = true;
  if (place == reply_place::iteration) in_iteration_ = true;
}

void ReplyJson::leave_object(Place place) {
  if (place == reply_place::iteration) in_iteration_ = false;
  if (place == reply_place::event) end_event();
}

// Anthropic leaves some iterations, such as a compaction, out of the counts at the top.
void ReplyJson::end_event() {
  event_.usage =
      larger_of_each(reply_place::tokens_of(counts_[0]), reply_place::tokens_of(counts_[1]));
  event_.is_provisional = usage_is_running_ && !has_finished_;
  event_.has_final_usage = event_.usage.total() > 0 && !usage_is_early_ && !event_.is_provisional;
  take_(event_);
  event_ = {};
  counts_ = {};
  in_event_ = in_iteration_ = usage_is_early_ = usage_is_running_ = has_finished_ = false;
}

}  // namespace postern

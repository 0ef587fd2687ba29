#include "proxy/wire/llm/reply_reader.hpp"

#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {

LlmReplyReader::LlmReplyReader(const Fields& fields, TakeReplyEvent take)
    : decoder_(BodyDecoder::open_for_reply(fields)), json_(std::move(take)) {}

std::size_t LlmReplyReader::piece_limit() const {
  return decoder_ && decoder_->has_coding() ? 4 * limits::kib : SIZE_MAX;
}

void LlmReplyReader::feed(std::string_view piece) {
  std::array<char, 32 * limits::kib> room;
  std::size_t decoded = 0;
  for (bool caught_up = true; decoder_ && (!piece.empty() || !caught_up);) {
    auto step = decoder_->step(piece, room);
    if (step) decoded += step->output.size();
    // No honest reply is denser than deflate can make it.
    if (!step || (decoder_->has_coding() && decoded > 2 * limits::kib * piece_limit())) {
      decoder_ = fail("it can't be decoded");
      return;
    }
    read(step->output);
    caught_up = step->caught_up;
  }
}

void LlmReplyReader::read(std::string_view text) {
  if (form_ == Form::unknown) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n\xef\xbb\xbf")));
    if (text.empty()) return;
    form_ = text.front() == '{' || text.front() == '[' ? Form::json : Form::events;
  }
  if (form_ == Form::json) return json_.read(text);
  while (!text.empty()) {
    const auto [part, rest] = split_once(text, '\n');
    read_line(part, part.size() < text.size());
    text = rest;
  }
}

// An event's data may take several lines.
void LlmReplyReader::read_line(std::string_view part, bool ends) {
  constexpr std::string_view data = "data:";
  const auto start = part.substr(0, data.size() - line_start_.size());
  line_start_ += start;
  const bool is_data = line_start_ == data;
  if (is_data) json_.read(part.substr(start.size()));
  if (!ends) return;
  if (is_data ? !json_.is_within_document() : trim(line_start_).empty()) json_.end_document();
  line_start_.clear();
}

}  // namespace postern

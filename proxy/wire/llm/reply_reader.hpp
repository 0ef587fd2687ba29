// Reads the body of a model's reply as it streams by, in bounded memory, and changes nothing.
#pragma once

#include "proxy/wire/http/body_decoder.hpp"
#include "proxy/wire/llm/reply_json.hpp"

namespace postern {

// It takes JSON or server-sent events, by how the body starts: some servers give no Content-Type.
// What can't be read has no events.
class LlmReplyReader {
 public:
  LlmReplyReader(const Fields& fields, TakeReplyEvent take);

  void feed(std::string_view piece);
  // However the body ended.
  void finish() { json_.end_document(); }
  // The most to feed in one turn of the loop.
  std::size_t piece_limit() const;
  std::size_t memory_bytes() const { return decoder_ ? decoder_->memory_bytes() : 0; }

 private:
  enum class Form { unknown, json, events };

  void read(std::string_view text);
  void read_line(std::string_view part, bool ends);

  Result<BodyDecoder> decoder_;
  ReplyJson json_;
  Form form_ = Form::unknown;
  std::string line_start_;
};

}  // namespace postern

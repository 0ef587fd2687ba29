#pragma once

#include "proxy/wire/http/content_coding.hpp"
#include "proxy/wire/http/inflater.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// Undoes one content coding in steps, in bounded memory.
class BodyDecoder {
 public:
  BodyDecoder() = default;  // of no coding
  explicit BodyDecoder(Coding coding);
  // A request's: gzip, deflate or zstd, applied once, or no coding.
  static Result<BodyDecoder> open(const Fields& fields);
  // A reply's may be brotli too, or a mere label.
  static Result<BodyDecoder> open_for_reply(const Fields& fields);

  // As `Inflater`'s. With no coding, the output is the input itself.
  Result<Inflater::Step> step(std::string_view& input, std::span<char> room);
  bool at_end() const { return !format_ || format_->at_end(); }
  // After a step that has caught up: whether it holds input that another decoder could make text
  // of.
  bool holds_input() const { return format_ && format_->holds_input(); }
  bool has_coding() const { return format_ != nullptr; }
  std::size_t memory_bytes() const { return format_ ? format_->memory_bytes() : 0; }

  // One for each library.
  class Format {
   public:
    Format() = default;
    Format(const Format&) = delete;
    Format& operator=(const Format&) = delete;
    virtual ~Format() = default;

    virtual Result<Inflater::Step> step(std::string_view& input, std::span<char> room) = 0;
    virtual bool at_end() const = 0;
    virtual bool holds_input() const { return false; }
    virtual std::size_t memory_bytes() const = 0;
  };

 private:
  std::unique_ptr<Format> format_;
};

}  // namespace postern

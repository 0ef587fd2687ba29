#pragma once

#include <memory>
#include <optional>
#include <span>

#include "proxy/core/result.hpp"

struct z_stream_s;

namespace postern {

// Decodes a compressed body in steps, in fixed memory.
class Inflater {
 public:
  enum class Format {
    gzip,     // any number of members
    deflate,  // with or without the zlib wrapper, as clients take it
  };

  struct Step {
    std::string_view output;
    // Whether the input taken so far decodes to nothing beyond the output given so far.
    bool caught_up;
  };

  // Nothing for a content coding that it can't read.
  static std::optional<Format> format_of(std::string_view coding);

  explicit Inflater(Format format);
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  // Takes from the front of `input` until it is empty, `room` is full, or a block ends.
  Result<Step> step(std::string_view& input, std::span<char> room);
  // Whether the body could end here.
  bool at_end() const { return at_end_; }

 private:
  Result<> start(char first_byte);

  Format format_;
  std::unique_ptr<z_stream_s> stream_;
  bool at_end_ = false;
};

}  // namespace postern

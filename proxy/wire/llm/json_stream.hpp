// Reads one JSON document as it streams by, in fixed memory. A subclass says what stands where.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "proxy/core/reason.hpp"

namespace postern {

// Boost.JSON parses all but the inside of long strings that nobody reads. Those are most of a
// prompt, and unescaping them would cost more than TLS does, so only their ends are looked for.
class JsonStream {
 public:
  JsonStream(const JsonStream&) = delete;
  JsonStream& operator=(const JsonStream&) = delete;
  virtual ~JsonStream();

  // Where the input is split never changes the result. A failure lasts until `restart`.
  Verdict<> feed(std::string_view piece);
  // Refuses a document that is not whole.
  Verdict<> finish();
  void restart();
  bool is_within_document() const { return !frames_.empty() && !fault_; }

 protected:
  // What a value means. The items of an array have the array's place.
  using Place = std::uint8_t;
  static constexpr Place unread = 0;  // as is everything inside it

  struct Scalar {
    enum class Kind { text, count, yes, no, null, other_number };
    Kind kind;
    std::string_view text;    // where `reads_text`; unless it is whole, its start as it was written
    bool is_whole = true;     // of text
    std::uint64_t value = 0;  // a count, or the size of text
  };

  explicit JsonStream(Place root);

  // `notes` belongs to the object, and starts at 0.
  virtual Place place_of(Place object, std::string_view key, std::uint64_t& notes) = 0;
  virtual bool reads_text(Place place) const = 0;
  virtual void take(Place place, const Scalar& scalar) = 0;
  virtual void enter_object(Place /*place*/) {}
  virtual void leave_object(Place /*place*/) {}

  // Stops at the first failure.
  void require(Verdict<> verdict);

 private:
  struct Frame {
    Place place;
    Place next;  // of the value that comes now
    bool is_object;
    std::uint64_t notes = 0;
  };
  struct Parser;

  void parse(std::string_view text, bool more);
  void begin_long_text();
  void end_long_text();
  Place next_place() const;
  void open(bool is_object);
  void close();
  void take_key();
  void take_scalar(const Scalar& scalar);
  void take_text(std::size_t size);

  std::unique_ptr<Parser> parser_;
  Place root_;
  std::vector<Frame> frames_;
  std::size_t unread_depth_ = 0;
  std::optional<Refusal> fault_;
  std::string decoded_;  // the key or the text that Boost is giving

  // A string that is long, or that may turn out to be.
  std::string written_;  // its start, from the quote on
  std::uint64_t written_bytes_ = 0;
  std::size_t most_kept_ = 0;
  bool in_long_text_ = false;
  bool after_backslash_ = false;
  bool passing_over_ = false;
};

}  // namespace postern

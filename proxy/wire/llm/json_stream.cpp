#include "proxy/wire/llm/json_stream.hpp"

#include <array>
#include <bit>
#include <cstring>

#include <boost/json/basic_parser_impl.hpp>

#include "proxy/core/json.hpp"
#include "proxy/core/limits.hpp"

namespace postern {
namespace {

// Up to here, stopping and starting the parser costs more than unescaping does.
constexpr std::size_t short_text_bytes = 256;
constexpr auto nowhere = std::string_view::npos;

// Whether the byte at `at` is escaped, given whether the first one is.
bool is_escaped_at(std::string_view text, std::size_t at, bool first_is_escaped) {
  std::size_t start = at;
  while (start > 0 && text[start - 1] == '\\') --start;
  return ((at - start) % 2 == 1) != (start == 0 && first_is_escaped);
}

// The next quote, but for most of those that are escaped. Source code is too full of them for a
// call of `memchr` each.
std::size_t next_likely_quote(std::string_view text, std::size_t at) {
  using Bytes = char __attribute__((vector_size(16)));
  static_assert(std::endian::native == std::endian::little);
  const auto load = [text](std::size_t from) {
    Bytes bytes;
    std::memcpy(&bytes, text.data() + from, sizeof bytes);
    return bytes;
  };
  for (; at < text.size(); ++at) {
    for (; at >= 2 && at + sizeof(Bytes) <= text.size(); at += sizeof(Bytes)) {
      const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(
          (load(at) == '"') & ((load(at - 1) != '\\') | (load(at - 2) == '\\')));
      if ((low | high) == 0) continue;
      return at + static_cast<std::size_t>(low != 0 ? std::countr_zero(low) / 8
                                                    : 8 + (std::countr_zero(high) / 8));
    }
    if (at < text.size() && text[at] == '"') return at;
  }
  return nowhere;
}

std::size_t closing_quote(std::string_view text, std::size_t from, bool first_is_escaped) {
  auto at = next_likely_quote(text, from);
  while (at != nowhere && is_escaped_at(text, at, first_is_escaped)) {
    at = next_likely_quote(text, at + 1);
  }
  return at;
}

// The opening quote of the first string that is long, or that does not end here.
std::size_t first_long_text(std::string_view json) {
  auto at = next_likely_quote(json, 0);
  while (at != nowhere) {
    const auto end = closing_quote(json.substr(0, at + short_text_bytes + 2), at + 1, false);
    if (end == nowhere) break;
    at = next_likely_quote(json, end + 1);
  }
  return at;
}

}  // namespace

struct JsonStream::Parser {
  struct Handler {
    using Error = json::error_code;
    using Kind = Scalar::Kind;
    using Text = json::string_view;
    static constexpr std::size_t max_object_size = SIZE_MAX;
    static constexpr std::size_t max_array_size = SIZE_MAX;
    static constexpr std::size_t max_key_size = SIZE_MAX;
    static constexpr std::size_t max_string_size = SIZE_MAX;

    explicit Handler(JsonStream& owner) : stream(owner) {}

    template <class... Arguments>
    bool tell(Error& error, auto event, const Arguments&... arguments) {
      (stream.*event)(arguments...);
      if (stream.fault_) error = json::error::exception;
      return !stream.fault_;
    }
    bool scalar(Error& error, Kind kind, std::uint64_t value = 0) {
      return tell(error, &JsonStream::take_scalar, Scalar{.kind = kind, .value = value});
    }

    bool on_object_begin(Error& error) { return tell(error, &JsonStream::open, true); }
    bool on_array_begin(Error& error) { return tell(error, &JsonStream::open, false); }
    bool on_object_end(std::size_t, Error& error) { return tell(error, &JsonStream::close); }
    bool on_array_end(std::size_t, Error& error) { return tell(error, &JsonStream::close); }
    bool on_key_part(Text part, std::size_t, Error&) {
      if (stream.unread_depth_ == 0) stream.decoded_.append(part.data(), part.size());
      return true;
    }
    bool on_key(Text part, std::size_t size, Error& error) {
      return on_key_part(part, size, error) && tell(error, &JsonStream::take_key);
    }
    bool on_string_part(Text part, std::size_t size, Error& error) {
      return !stream.reads_text(stream.next_place()) || on_key_part(part, size, error);
    }
    bool on_string(Text part, std::size_t size, Error& error) {
      return on_string_part(part, size, error) && tell(error, &JsonStream::take_text, size);
    }
    bool on_int64(std::int64_t value, Text, Error& error) {
      return value < 0 ? scalar(error, Kind::other_number)
                       : scalar(error, Kind::count, static_cast<std::uint64_t>(value));
    }
    bool on_uint64(std::uint64_t value, Text, Error& error) {
      return scalar(error, Kind::count, value);
    }
    bool on_double(double, Text, Error& error) { return scalar(error, Kind::other_number); }
    bool on_bool(bool value, Error& error) { return scalar(error, value ? Kind::yes : Kind::no); }
    bool on_null(Error& error) { return scalar(error, Kind::null); }
    static bool on_document_begin(Error&) { return true; }
    static bool on_document_end(Error&) { return true; }
    static bool on_number_part(Text, Error&) { return true; }
    static bool on_comment_part(Text, Error&) { return true; }
    static bool on_comment(Text, Error&) { return true; }

    JsonStream& stream;
  };

  static json::parse_options options() {
    json::parse_options made;
    made.max_depth = limits::nesting;
    return made;
  }
  explicit Parser(JsonStream& stream) : boost(options(), stream) {}

  json::basic_parser<Handler> boost;
};

JsonStream::JsonStream(Place root) : parser_(std::make_unique<Parser>(*this)), root_(root) {}

JsonStream::~JsonStream() = default;

Verdict<> JsonStream::feed(std::string_view piece) {
  while (!piece.empty() && !fault_) {
    if (!in_long_text_) {
      const auto quote = first_long_text(piece);
      parse(piece.substr(0, quote), true);
      if (quote == nowhere) break;
      piece.remove_prefix(quote + 1);
      begin_long_text();
    }
    const auto quote = closing_quote(piece, 0, after_backslash_);
    const auto inside = piece.substr(0, quote);
    if (written_bytes_ < most_kept_) written_ += inside.substr(0, most_kept_ - written_bytes_);
    written_bytes_ += inside.size();
    if (quote == nowhere) {
      after_backslash_ = is_escaped_at(piece, piece.size(), after_backslash_);
      break;
    }
    piece.remove_prefix(quote + 1);
    end_long_text();
  }
  if (fault_) return std::unexpected(*fault_);
  return {};
}

void JsonStream::begin_long_text() {
  in_long_text_ = true;
  after_backslash_ = false;
  written_.assign(1, '"');
  written_bytes_ = 0;
  most_kept_ = reads_text(next_place()) ? limits::llm_url_bytes : short_text_bytes;
}

void JsonStream::end_long_text() {
  in_long_text_ = false;
  passing_over_ = written_bytes_ > most_kept_;
  if (!passing_over_) written_ += '"';
  parse(passing_over_ ? std::string_view(R"("")") : written_, true);
  passing_over_ = false;
}

void JsonStream::parse(std::string_view text, bool more) {
  if (fault_ || (text.empty() && more)) return;
  json::error_code error;
  const auto taken = parser_->boost.write_some(more, text.data(), text.size(), error);
  if (!error && taken < text.size()) error = json::error::extra_data;
  if (error) require(refuse(Reason::bad_request, "its JSON is not valid: {}", error.message()));
}

Verdict<> JsonStream::finish() {
  parse(in_long_text_ ? "\"" : "", false);
  return feed({});
}

void JsonStream::restart() {
  parser_->boost.reset();
  frames_.clear();
  unread_depth_ = 0;
  fault_.reset();
  decoded_.clear();
  in_long_text_ = false;
}

void JsonStream::require(Verdict<> verdict) {
  if (!verdict && !fault_) fault_ = std::move(verdict.error());
}

// Where a key comes now, `unread`.
JsonStream::Place JsonStream::next_place() const {
  if (unread_depth_ > 0) return unread;
  return frames_.empty() ? root_ : frames_.back().next;
}

void JsonStream::open(bool is_object) {
  const Place place = next_place();
  if (place == unread) {
    ++unread_depth_;
    return;
  }
  if (!frames_.empty() && frames_.back().is_object) frames_.back().next = unread;
  frames_.push_back({place, is_object ? unread : place, is_object});
  if (is_object) enter_object(place);
}

void JsonStream::close() {
  if (unread_depth_ > 0) {
    --unread_depth_;
    return;
  }
  const Frame frame = frames_.back();
  frames_.pop_back();
  if (frame.is_object) leave_object(frame.place);
}

void JsonStream::take_key() {
  if (unread_depth_ > 0) return;
  if (passing_over_) {
    return require(
        refuse(Reason::bad_request, "its JSON has a key of more than {} bytes", short_text_bytes));
  }
  Frame& frame = frames_.back();
  frame.next = place_of(frame.place, decoded_, frame.notes);
  decoded_.clear();
}

void JsonStream::take_scalar(const Scalar& scalar) {
  const Place place = next_place();
  if (place == unread) return;
  if (!frames_.empty() && frames_.back().is_object) frames_.back().next = unread;
  take(place, scalar);
}

void JsonStream::take_text(std::size_t size) {
  if (passing_over_) {
    take_scalar({Scalar::Kind::text, std::string_view(written_).substr(1), false, written_bytes_});
  } else {
    take_scalar({Scalar::Kind::text, decoded_, true, size});
  }
  decoded_.clear();
}

}  // namespace postern

// Finds where the parts of an HTTP/1 message begin and end.
#include <algorithm>
#include <utility>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/http/http1.hpp"
#include "proxy/wire/http/http1_head.hpp"
#include "proxy/wire/http/http1_reply.hpp"

namespace postern {
namespace {

using http1::line_end;
using http1::Section;
using Event = ParseStep::Event;

// Finds lines in input that grows between calls, and looks at each byte once.
class LineFinder {
 public:
  // The next line without its LF or CRLF, if it is whole and ends within `limit` bytes of input.
  Verdict<std::optional<std::string_view>> next(std::string_view input, std::size_t limit,
                                                std::string_view what) {
    const auto window = input.substr(0, limit);
    const auto feed = window.find('\n', searched_);
    if (feed == std::string_view::npos) {
      searched_ = std::max(searched_, window.size());
      if (window.size() < limit) return std::nullopt;
      return refuse(Reason::limit_exceeded, "{} is longer than {} bytes", what, limit);
    }
    auto line = input.substr(length_, feed - length_);
    lacked_cr_ = !line.ends_with('\r');
    if (!lacked_cr_) line.remove_suffix(1);
    searched_ = length_ = feed + 1;
    ++count_;
    return line;
  }

  // Of the lines found so far.
  std::size_t length() const { return length_; }
  std::size_t count() const { return count_; }
  // Of the last one.
  bool lacked_cr() const { return lacked_cr_; }
  // Whether it has seen any input.
  bool has_begun() const { return searched_ > 0; }

 private:
  std::size_t searched_ = 0;
  std::size_t length_ = 0;
  std::size_t count_ = 0;
  bool lacked_cr_ = false;
};

void skip_blanks(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
}

bool skip_char(std::string_view& text, char wanted) {
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}

bool skip_token(std::string_view& text) {
  const auto length = std::ranges::find_if_not(text, http1::is_token_char) - text.begin();
  text.remove_prefix(static_cast<std::size_t>(length));
  return length > 0;
}

bool skip_quoted(std::string_view& text) {
  if (!skip_char(text, '"')) return false;
  while (!skip_char(text, '"')) {
    skip_char(text, '\\');
    if (text.empty()) return false;
    const auto byte = static_cast<unsigned char>(text.front());
    if ((byte < ' ' && byte != '\t') || byte == 0x7f) return false;
    text.remove_prefix(1);
  }
  return true;
}

// RFC 9112, section 7.1.1, and blanks at the end, with which some servers pad the size.
bool are_chunk_extensions(std::string_view text) {
  for (skip_blanks(text); !text.empty(); skip_blanks(text)) {
    if (!skip_char(text, ';')) return false;
    skip_blanks(text);
    if (!skip_token(text)) return false;
    skip_blanks(text);
    if (!skip_char(text, '=')) continue;
    skip_blanks(text);
    if (!skip_token(text) && !skip_quoted(text)) return false;
  }
  return true;
}

// Extensions are checked and dropped.
std::optional<std::uint64_t> chunk_size_of(std::string_view line) {
  const auto digits = line.substr(0, line.find_first_of("; \t"));
  const auto size = parse_integer<std::uint64_t>(digits, 16);
  if (!size || !std::in_range<std::int64_t>(*size)) return std::nullopt;
  return are_chunk_extensions(line.substr(digits.size())) ? size : std::nullopt;
}

// As clients take it: blanks or `0x` may come first, and anything may follow a semicolon.
std::optional<std::uint64_t> sloppy_chunk_size_of(std::string_view line) {
  auto digits = trim(split_once(line, ';').first);
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
  return chunk_size_of(digits);
}

}  // namespace

template <class Head>
class Http1Parser<Head>::State {
 public:
  explicit State(std::string_view answered_method)
      : answered_{.head = answered_method == "HEAD", .connect = answered_method == "CONNECT"} {}

  Verdict<ParseStep> next(std::string_view input) {
    std::size_t consumed = 0;
    while (true) {
      auto step = advance(input.substr(consumed));
      if (!step) {
        stage_ = Stage::failed;
        return step;
      }
      const bool stuck = step->consumed == 0;
      consumed += step->consumed;
      step->consumed = consumed;
      if (step->event != Event::need_more || stuck) return step;
    }
  }

  Verdict<> finish() {
    if (stage_ == Stage::until_close) stage_ = Stage::done;
    // The last chunk has come, and some servers close without the empty line.
    if (!is_request && stage_ == Stage::trailers && !lines_.has_begun()) {
      stage_ = Stage::done;
      doubtful = true;
    }
    if (stage_ == Stage::done) return {};
    return refuse(Reason::bad_request, "the connection closed before the end of the {}",
                  stage_ == Stage::head ? "head" : "body");
  }

  Head head;
  Fields trailers;
  bool doubtful = false;

 private:
  enum class Stage {
    head,
    sized_body,
    until_close,
    chunk_line,
    chunk_data,
    chunk_end,
    trailers,
    done,
    failed,
  };
  static constexpr bool is_request = std::is_same_v<Head, RequestHead>;

  Verdict<std::optional<std::string_view>> next_line(std::string_view input, std::size_t limit,
                                                     std::string_view what) {
    auto line = lines_.next(input, limit, what);
    if (!line || !*line || !lines_.lacked_cr()) return line;
    if (is_request) return refuse(Reason::bad_request, "a line ends in LF, not CRLF");
    doubtful = true;
    return line;
  }

  // The length of the line end with which the input starts, or 0.
  std::size_t line_end_at_start(std::string_view input) {
    if (input.starts_with(line_end)) return line_end.size();
    if (is_request || !input.starts_with('\n')) return 0;
    doubtful = true;
    return 1;
  }

  // Reads one part. A part that the caller has no use for gives `need_more` and its length.
  Verdict<ParseStep> advance(std::string_view input) {
    switch (stage_) {
      case Stage::head:
        return read_head(input);
      case Stage::sized_body:
        return read_data(input, Stage::done);
      case Stage::until_close:
        return input.empty() ? ParseStep{} : ParseStep{Event::data, input.size(), input};
      case Stage::chunk_line:
        return read_chunk_line(input);
      case Stage::chunk_data:
        return read_data(input, Stage::chunk_end);
      case Stage::chunk_end:
        return read_chunk_end(input);
      case Stage::trailers:
        return read_trailers(input);
      case Stage::done:
        return ParseStep{Event::end};
      case Stage::failed:
        break;
    }
    return refuse(Reason::bad_request, "the message was already refused");
  }

  Verdict<std::optional<Section>> find_section(std::string_view input, std::size_t start_lines,
                                               std::string_view what) {
    while (true) {
      auto line = next_line(input, limits::head_bytes, what);
      if (!line) return pass(line);
      if (!*line) return std::nullopt;
      if ((*line)->empty()) break;
      if (is_request && ((*line)->starts_with(' ') || (*line)->starts_with('\t'))) {
        return refuse(Reason::bad_request, "a line starts with a blank; fields can't be folded");
      }
      if (lines_.count() > start_lines + limits::head_fields) {
        return refuse(Reason::limit_exceeded, "{} has more than {} fields", what,
                      limits::head_fields);
      }
    }
    const auto found = std::exchange(lines_, {});
    if (found.count() <= start_lines) return refuse(Reason::bad_request, "the first line is empty");
    return Section{input.substr(0, found.length()), found.count() - start_lines - 1};
  }

  Verdict<ParseStep> read_head(std::string_view input) {
    if (const auto empty = line_end_at_start(input); empty > 0 && empty_lines_left_ > 0) {
      --empty_lines_left_;
      lines_ = {};
      doubtful = !is_request;
      return ParseStep{Event::need_more, empty};
    }
    auto section = find_section(input, 1, "the head");
    if (!section) return pass(section);
    if (!*section) return ParseStep{};
    Verdict<> read;
    if constexpr (is_request) {
      read = http1::read_request_head(**section, head);
    } else {
      read = http1::read_reply_head(**section, answered_, head, doubtful);
    }
    if (!read) return pass(read);
    remaining_ = head.framing.length;
    stage_ = first_body_stage(head.framing);
    return ParseStep{Event::head, (*section)->text.size()};
  }

  static Stage first_body_stage(const Framing& framing) {
    if (!framing.has_body()) return Stage::done;
    if (framing.kind == Framing::Kind::length) return Stage::sized_body;
    return framing.kind == Framing::Kind::streamed ? Stage::chunk_line : Stage::until_close;
  }

  ParseStep read_data(std::string_view input, Stage afterwards) {
    if (input.empty()) return {};
    const auto data = input.substr(0, std::min<std::uint64_t>(remaining_, input.size()));
    remaining_ -= data.size();
    if (remaining_ == 0) stage_ = afterwards;
    return {Event::data, data.size(), data};
  }

  Verdict<ParseStep> read_chunk_line(std::string_view input) {
    auto line = next_line(input, limits::chunk_line_bytes, "a chunk's size line");
    if (!line) return pass(line);
    if (!*line) return ParseStep{};
    auto size = chunk_size_of(**line);
    if (!size && !is_request) {
      size = sloppy_chunk_size_of(**line);
      doubtful = true;
    }
    if (!size) return refuse(Reason::bad_request, "a chunk's size line is malformed");
    remaining_ = *size;
    stage_ = *size == 0 ? Stage::trailers : Stage::chunk_data;
    return ParseStep{Event::need_more, std::exchange(lines_, {}).length()};
  }

  Verdict<ParseStep> read_chunk_end(std::string_view input) {
    if (const auto length = line_end_at_start(input); length > 0) {
      stage_ = Stage::chunk_line;
      return ParseStep{Event::need_more, length};
    }
    if (line_end.starts_with(input)) return ParseStep{};
    return refuse(Reason::bad_request, "a chunk does not end where its size says");
  }

  Verdict<ParseStep> read_trailers(std::string_view input) {
    auto section = find_section(input, 0, "the trailer section");
    if (!section) return pass(section);
    if (!*section) return ParseStep{};
    if constexpr (is_request) {
      if (auto read = http1::read_trailers(**section, trailers); !read) return pass(read);
    } else {
      http1::read_reply_trailers(**section, trailers, doubtful);
    }
    stage_ = Stage::done;
    return ParseStep{Event::end, (*section)->text.size()};
  }

  http1::Answered answered_;
  Stage stage_ = Stage::head;
  LineFinder lines_;
  std::size_t empty_lines_left_ = http1::empty_lines_before_head;
  std::uint64_t remaining_ = 0;  // of the body or the chunk
};

template <class Head>
Http1Parser<Head>::Http1Parser(std::string_view answered_method)
    : state_(std::make_unique<State>(answered_method)) {}

template <class Head>
Http1Parser<Head>::~Http1Parser() = default;

template <class Head>
Verdict<ParseStep> Http1Parser<Head>::next(std::string_view input) {
  return state_->next(input);
}

template <class Head>
Verdict<> Http1Parser<Head>::finish() {
  return state_->finish();
}

template <class Head>
bool Http1Parser<Head>::is_doubtful() const {
  return state_->doubtful;
}

template <class Head>
Head Http1Parser<Head>::take_head() {
  return std::move(state_->head);
}

template <class Head>
Fields Http1Parser<Head>::take_trailers() {
  return std::move(state_->trailers);
}

template class Http1Parser<RequestHead>;
template class Http1Parser<ResponseHead>;

}  // namespace postern

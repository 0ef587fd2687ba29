#include "proxy/wire/secrets/coded_body.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>

#include "proxy/core/limits.hpp"
#include "proxy/wire/http/body_decoder.hpp"

namespace postern {
namespace {

constexpr std::size_t inflate_room_bytes = 32 * limits::kib;
// Input that decodes to nothing while what came before it could begin a secret.
constexpr std::size_t compressed_hold_bytes = 512 * limits::kib;

// What a reply holds of the thing that it is about.
enum class Extent {
  whole,
  stored_start,   // a range of a stored object
  stored_middle,  // the same, without what it takes to decode it
};

// Searches a stream that it does not change.
class Lookout {
 public:
  explicit Lookout(const Mask& mask) : mask_(mask) {}

  bool finds_secret_in(std::string_view piece) {
    if (piece.empty()) return false;
    seen_ += piece.size();
    const std::string_view text = tail_.empty() ? piece : joined_.assign(tail_).append(piece);
    tail_.assign(text.substr(text.size() - mask_.open_tail(text)));
    return !mask_.find(text).empty();
  }

  std::uint64_t seen() const { return seen_; }
  // How many bytes from the start are known to be no part of a secret.
  std::uint64_t cleared() const { return seen_ - tail_.size(); }

 private:
  const Mask& mask_;
  std::uint64_t seen_ = 0;
  WipedString tail_;
  WipedString joined_;
};

// Searches a stream, and what each of its codings decodes to.
class CodedLookout {
 public:
  CodedLookout(const Mask& mask, std::span<const Coding> codings, Extent extent)
      : bytes_(mask), is_part_(extent != Extent::whole) {
    if (codings.empty()) return;
    decoder_ = BodyDecoder(codings.front());
    decoded_ = std::make_unique<CodedLookout>(mask, codings.subspan(1), extent);
  }

  // What is decoded is taken from the allowance.
  Verdict<> search(std::string_view piece, std::size_t& allowance) {
    // Also of compressed bytes: a gzip header has room for text of its own.
    if (bytes_.finds_secret_in(piece)) {
      return refuse(Reason::origin_failed,
                    "the origin sent a credential back in a compressed reply, which can't be "
                    "masked; ask again with `Accept-Encoding: identity`");
    }
    return decoded_ ? search_decoded(piece, allowance) : Verdict<>();
  }

  std::uint64_t seen() const { return bytes_.seen(); }
  // How many bytes from the start hold no part of a secret, and decode to none.
  std::uint64_t cleared() const {
    return decoded_ ? std::min(decodes_cleanly_, bytes_.cleared()) : bytes_.cleared();
  }
  // Whether the rest may go on if the stream ends here.
  bool can_end() const {
    if (!decoded_ || is_part_) return true;
    const bool is_open = decoded_->seen() - decoded_->cleared() >= SecretSearch::opening_bytes;
    return (decoder_.at_end() || (!is_open && !decoder_.holds_input())) && decoded_->can_end();
  }
  std::size_t memory_bytes() const {
    return decoded_ ? decoder_.memory_bytes() + decoded_->memory_bytes() : 0;
  }

 private:
  // So many compressed bytes decode to exactly so many.
  struct Mark {
    std::uint64_t compressed;
    std::uint64_t decoded;
  };

  Verdict<> search_decoded(std::string_view piece, std::size_t& allowance) {
    std::array<char, inflate_room_bytes> room;
    for (bool caught_up = true; !piece.empty() || !caught_up;) {
      const auto step = decoder_.step(piece, room);
      if (!step && is_part_) {
        decoded_.reset();
        decoder_ = {};
        return {};
      }
      if (!step || step->output.size() > allowance) {
        return refuse(Reason::origin_failed,
                      "the compressed reply can't be searched for the credential: {}",
                      step ? "it decodes to too much" : step.error().message);
      }
      allowance -= step->output.size();
      if (auto clean = decoded_->search(step->output, allowance); !clean) return clean;
      caught_up = step->caught_up;
      if (caught_up && !decoder_.holds_input()) add_mark({seen() - piece.size(), decoded_->seen()});
    }
    return {};
  }

  void add_mark(Mark mark) {
    if (!marks_.empty() && marks_.back().decoded == mark.decoded) marks_.pop_back();
    marks_.push_back(mark);
    while (!marks_.empty() && marks_.front().decoded <= decoded_->cleared()) {
      decodes_cleanly_ = marks_.front().compressed;
      marks_.pop_front();
    }
  }

  Lookout bytes_;
  bool is_part_;
  BodyDecoder decoder_;
  std::unique_ptr<CodedLookout> decoded_;  // null if there is nothing to decode
  std::deque<Mark> marks_;                 // those within text that is not yet cleared
  std::uint64_t decodes_cleanly_ = 0;
};

// Passes on the longest prefix of the compressed bytes that decodes to cleared text alone.
class CompressedBody final : public BodyMasker::State {
 public:
  CompressedBody(std::shared_ptr<const Mask> mask, std::span<const Coding> codings, Extent extent)
      : mask_(std::move(mask)), lookout_(*mask_, codings, extent) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    if (!broken_) {
      if (auto searched = search(piece); !searched) broken_ = std::move(searched.error());
    }
    if (broken_) return std::unexpected(*broken_);
    return release(piece, lookout_.cleared());
  }

  Verdict<std::string_view> finish() override {
    if (broken_) return std::unexpected(*broken_);
    if (!lookout_.can_end()) {
      return refuse(Reason::origin_failed, "the compressed reply stops before its end");
    }
    return release({}, lookout_.seen());
  }

  std::size_t piece_limit() const override { return compressed_piece_bytes; }
  std::size_t memory_bytes() const override { return lookout_.memory_bytes() + held_.size(); }

 private:
  Verdict<> search(std::string_view piece) {
    if (held_.size() > compressed_hold_bytes) {
      return refuse(Reason::origin_failed, "the compressed reply goes on and decodes to nothing");
    }
    allowance_ = std::min(allowance_ + (piece.size() * limits::reply_inflation),
                          limits::inflated_reply_bytes);
    return lookout_.search(piece, allowance_);
  }

  std::string_view release(std::string_view piece, std::uint64_t until) {
    const auto free = static_cast<std::size_t>(until - std::exchange(released_, until));
    if (free == 0) {
      held_ += piece;
      return {};
    }
    const std::string_view text = held_.empty() ? piece : output_.assign(held_).append(piece);
    held_.assign(text.substr(free));
    return text.substr(0, free);
  }

  std::shared_ptr<const Mask> mask_;
  CodedLookout lookout_;
  std::size_t allowance_ = limits::inflated_reply_bytes;
  std::uint64_t released_ = 0;
  WipedString held_;
  WipedString output_;
  std::optional<Refusal> broken_;
};

// Tells UTF-8 text from what any compression makes.
class TextCheck {
 public:
  bool goes_on_in(std::string_view piece) {
    return std::ranges::all_of(piece, [this](unsigned char byte) {
      const int ones = std::countl_one(byte);
      if (owed_ > 0) return --owed_ >= 0 && ones == 1;
      if (ones == 0) return byte >= ' ' || (byte >= '\t' && byte <= '\r') || byte == '\x1b';
      owed_ = ones - 1;
      return ones >= 2 && ones <= 4;
    });
  }

 private:
  int owed_ = 0;  // continuation bytes
};

constexpr std::size_t format_mark_bytes = 4;

class LabelledBody final : public BodyMasker::State {
 public:
  LabelledBody(std::shared_ptr<const Mask> mask, std::vector<Coding> codings, Extent extent)
      : mask_(std::move(mask)), codings_(std::move(codings)), extent_(extent) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    if (has_chosen_) return pass_on(piece);
    start_ += piece;
    if (start_.size() < format_mark_bytes) return {};
    choose();
    return pass_on(start_);
  }

  Verdict<std::string_view> finish() override {
    if (has_chosen_) return compressed_ ? compressed_->finish() : plain_.finish();
    choose();
    auto passed = pass_on(start_);
    if (!passed) return passed;
    output_.assign(*passed);
    auto rest = finish();
    if (!rest) return rest;
    return output_.append(*rest);
  }

  std::size_t piece_limit() const override {
    return has_chosen_ && !compressed_ ? limits::read_bytes : compressed_piece_bytes;
  }
  std::size_t memory_bytes() const override {
    return compressed_ ? compressed_->memory_bytes() : 0;
  }

 private:
  void choose() {
    has_chosen_ = true;
    const bool is_middle = extent_ == Extent::stored_middle;
    const bool has_no_mark = !codings_.empty() && (codings_.front() == Coding::brotli ||
                                                   codings_.front() == Coding::deflate);
    // A middle is tried too, since a gateway may have compressed the range on its own.
    if (const auto marked = has_no_mark && !is_middle ? std::nullopt : coding_marked_in(start_)) {
      if (codings_.empty()) codings_.emplace_back();
      codings_.front() = *marked;
    } else if (!has_no_mark) {
      if (!is_middle && !codings_.empty()) must_be_text_.emplace();
      return;
    }
    compressed_ = std::make_unique<CompressedBody>(mask_, codings_, extent_);
  }

  Verdict<std::string_view> pass_on(std::string_view piece) {
    if (compressed_) return compressed_->feed(piece);
    if (must_be_text_ && !must_be_text_->goes_on_in(piece)) {
      return refuse(Reason::origin_failed,
                    "the reply can't be searched for the credential: it is neither text nor "
                    "compressed as its Content-Encoding says");
    }
    return plain_.feed(piece);
  }

  std::shared_ptr<const Mask> mask_;
  std::vector<Coding> codings_;
  Extent extent_;
  WipedString start_;
  std::string output_;
  bool has_chosen_ = false;
  std::unique_ptr<CompressedBody> compressed_;
  TextMasker plain_{mask_};
  std::optional<TextCheck> must_be_text_;  // since its label names a compression
};

// A request for a range offers no compression, so a range that has one and a validator is of bytes
// that were stored before the request, and can't echo it.
bool is_stored_object(const Fields& fields) {
  return fields.find("Last-Modified") || !fields.find("ETag").value_or("W/").starts_with("W/");
}

}  // namespace

std::optional<Coding> coding_marked_in(std::string_view start) {
  if (start.size() < format_mark_bytes) return std::nullopt;
  const auto byte = [start](std::size_t at) -> unsigned {
    return static_cast<unsigned char>(start[at]);
  };
  if (start.starts_with("\x1f\x8b\x08")) return Coding::gzip;
  const bool is_skippable = (byte(0) & 0xf0U) == 0x50 && start.substr(1, 3) == "\x2a\x4d\x18";
  if (is_skippable || start.starts_with("\x28\xb5\x2f\xfd")) return Coding::zstd;
  // Of zlib's, the three that no text starts with.
  if (byte(0) == 0x78 && (byte(1) == 0x01 || byte(1) == 0x9c || byte(1) == 0xda)) {
    return Coding::deflate;
  }
  return std::nullopt;
}

std::unique_ptr<BodyMasker::State> compressed_body(std::shared_ptr<const Mask> mask,
                                                   Coding coding) {
  return std::make_unique<CompressedBody>(std::move(mask), std::span(&coding, 1), Extent::whole);
}

Verdict<std::unique_ptr<BodyMasker::State>> labelled_body(std::shared_ptr<const Mask> mask,
                                                          const ResponseHead& head) {
  auto codings = codings_of_reply(head.fields);
  if (!codings) {
    return refuse(Reason::origin_failed,
                  "the reply can't be searched for the credential: its Content-Encoding was not "
                  "offered, and {}",
                  codings.error().message);
  }
  constexpr int partial_content = 206;
  auto extent = Extent::whole;
  if (head.status == partial_content) {
    const bool is_start = head.fields.find("Content-Range").value_or("").starts_with("bytes 0-");
    if (codings->empty() || is_stored_object(head.fields)) {
      extent = is_start ? Extent::stored_start : Extent::stored_middle;
    } else if (!is_start) {
      return refuse(Reason::origin_failed,
                    "a range from the middle of a compressed body can't be searched for the "
                    "credential, and no Last-Modified or strong ETag shows that it was stored; ask "
                    "for the whole body");
    }
  }
  return std::make_unique<LabelledBody>(std::move(mask), std::move(*codings), extent);
}

}  // namespace postern

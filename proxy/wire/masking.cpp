#include "proxy/wire/masking.hpp"

#include <algorithm>
#include <array>
#include <deque>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/http2.hpp"
#include "proxy/wire/inflater.hpp"
#include "proxy/wire/secret_search.hpp"
#include "proxy/wire/secret_spellings.hpp"

namespace postern {

class BodyMasker::State {
 public:
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  virtual ~State() = default;

  virtual Verdict<std::string_view> feed(std::string_view piece) = 0;
  virtual Verdict<std::string_view> finish() = 0;
  virtual std::size_t piece_limit() const = 0;
};

namespace {

using SharedSearch = std::shared_ptr<const SecretSearch>;

constexpr std::size_t inflate_room_bytes = 32 * limits::kib;
// Decodes to 8 MiB at the very most.
constexpr std::size_t compressed_piece_bytes = 8 * limits::kib;
// Input that decodes to nothing while what came before it could begin a secret.
constexpr std::size_t compressed_hold_bytes = 512 * limits::kib;

void overwrite(std::string& text, SecretSearch::Match match) {
  std::fill(text.data() + match.begin, text.data() + match.end, '*');
}

// Text that may hold a secret.
struct WipedString : std::string {
  WipedString() = default;
  WipedString(const WipedString&) = delete;
  WipedString& operator=(const WipedString&) = delete;
  ~WipedString() { wipe(*this); }
};

class PlainBody final : public BodyMasker::State {
 public:
  explicit PlainBody(SharedSearch search) : search_(std::move(search)) {}

  Verdict<std::string_view> feed(std::string_view piece) override { return release(piece, false); }
  Verdict<std::string_view> finish() override { return release({}, true); }
  std::size_t piece_limit() const override { return limits::read_bytes; }

 private:
  std::string_view release(std::string_view piece, bool last) {
    const bool joined = !held_.empty();
    const std::string_view text = joined ? output_.assign(held_).append(piece) : piece;
    const std::size_t free = text.size() - (last ? 0 : search_->open_tail(text));
    auto matches = search_->find(text);
    if (held_in_match_ > 0) matches.push_back({0, held_in_match_});
    held_.assign(text.substr(free));
    held_in_match_ = 0;
    if (matches.empty()) return text.substr(0, free);

    if (!joined) output_.assign(piece);
    for (const auto match : matches) {
      overwrite(output_, match);
      if (match.begin <= free && match.end > free) {
        held_in_match_ = std::max(held_in_match_, match.end - free);
      }
    }
    return std::string_view(output_).substr(0, free);
  }

  SharedSearch search_;
  WipedString held_;               // as it came, so that overlapping occurrences are found
  std::size_t held_in_match_ = 0;  // how much of it ends an occurrence that began before it
  WipedString output_;
};

// Searches a stream that it does not change.
class Lookout {
 public:
  explicit Lookout(const SecretSearch& search) : search_(search) {}

  bool finds_secret_in(std::string_view piece) {
    if (piece.empty()) return false;
    seen_ += piece.size();
    const std::string_view text = tail_.empty() ? piece : joined_.assign(tail_).append(piece);
    tail_.assign(text.substr(text.size() - search_.open_tail(text)));
    return !search_.find(text).empty();
  }

  std::uint64_t seen() const { return seen_; }
  // How many bytes from the start are known to be no part of a secret.
  std::uint64_t cleared() const { return seen_ - tail_.size(); }

 private:
  const SecretSearch& search_;
  std::uint64_t seen_ = 0;
  WipedString tail_;
  WipedString joined_;
};

// Passes on the longest prefix of the compressed bytes that decodes to cleared text alone.
class CompressedBody final : public BodyMasker::State {
 public:
  CompressedBody(SharedSearch search, Inflater::Format format)
      : search_(std::move(search)), inflater_(format) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    if (!broken_) {
      if (auto searched = search(piece); !searched) broken_ = std::move(searched.error());
    }
    if (broken_) return std::unexpected(*broken_);
    return release(piece, std::min(decodes_cleanly_, wire_.cleared()));
  }

  Verdict<std::string_view> finish() override {
    if (broken_) return std::unexpected(*broken_);
    const auto open = decoded_.seen() - decoded_.cleared();
    if (!inflater_.at_end() && open >= SecretSearch::opening_bytes) {
      return refuse(Reason::origin_failed, "the compressed reply stops before its end");
    }
    return release({}, wire_.seen());
  }

  std::size_t piece_limit() const override { return compressed_piece_bytes; }

 private:
  // So many compressed bytes decode to exactly so many.
  struct Mark {
    std::uint64_t compressed;
    std::uint64_t decoded;
  };

  static std::unexpected<Refusal> holds_secret() {
    return refuse(Reason::origin_failed,
                  "the origin sent a credential back in a compressed reply, which can't be masked; "
                  "ask again with `Accept-Encoding: identity`");
  }

  Verdict<> search(std::string_view piece) {
    if (held_.size() > compressed_hold_bytes) {
      return refuse(Reason::origin_failed, "the compressed reply goes on and decodes to nothing");
    }
    // A gzip header has room for text of its own.
    if (wire_.finds_secret_in(piece)) return holds_secret();
    std::array<char, inflate_room_bytes> room;
    for (bool caught_up = true; !piece.empty() || !caught_up;) {
      const auto step = inflater_.step(piece, room);
      if (!step) {
        return refuse(Reason::origin_failed,
                      "the compressed reply can't be searched for the credential: {}",
                      step.error().message);
      }
      if (decoded_.finds_secret_in(step->output)) return holds_secret();
      caught_up = step->caught_up;
      if (caught_up) add_mark({wire_.seen() - piece.size(), decoded_.seen()});
    }
    return {};
  }

  void add_mark(Mark mark) {
    if (!marks_.empty() && marks_.back().decoded == mark.decoded) marks_.pop_back();
    marks_.push_back(mark);
    while (!marks_.empty() && marks_.front().decoded <= decoded_.cleared()) {
      decodes_cleanly_ = marks_.front().compressed;
      marks_.pop_front();
    }
  }

  std::string_view release(std::string_view piece, std::uint64_t until) {
    const std::string_view text = held_.empty() ? piece : output_.assign(held_).append(piece);
    const auto free = static_cast<std::size_t>(until - std::exchange(released_, until));
    held_.assign(text.substr(free));
    return text.substr(0, free);
  }

  SharedSearch search_;
  Inflater inflater_;
  Lookout wire_{*search_};
  Lookout decoded_{*search_};
  std::deque<Mark> marks_;  // those within text that is not yet cleared
  std::uint64_t decodes_cleanly_ = 0;
  std::uint64_t released_ = 0;
  WipedString held_;
  WipedString output_;
  std::optional<Refusal> broken_;
};

// Each message follows a flag for compression and a length of four bytes. The caller may be waiting
// for a whole message before it lets the origin send more, so the end of one is not held back.
class GrpcBody final : public BodyMasker::State {
 public:
  GrpcBody(SharedSearch search, std::optional<Inflater::Format> format)
      : search_(std::move(search)), format_(format) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    output_.clear();
    while (!piece.empty()) {
      const bool in_prefix = left_ == 0;
      const auto part = piece.substr(0, in_prefix ? prefix_bytes - prefix_.size() : left_);
      piece.remove_prefix(part.size());
      auto taken = in_prefix ? take_prefix(part) : take_message(part);
      if (!taken) return pass(taken);
    }
    if (left_ == 0 && prefix_.empty()) output_ += plain_.finish().value_or("");
    return output_;
  }

  Verdict<std::string_view> finish() override {
    return compressed_ ? compressed_->finish() : plain_.finish();
  }
  std::size_t piece_limit() const override {
    return format_ ? compressed_piece_bytes : limits::read_bytes;
  }

 private:
  static constexpr std::size_t prefix_bytes = 5;

  Verdict<> append(Verdict<std::string_view> cleared) {
    if (!cleared) return pass(cleared);
    output_ += *cleared;
    return {};
  }

  Verdict<> take_prefix(std::string_view part) {
    output_ += plain_.feed(part).value_or("");
    prefix_ += part;
    if (prefix_.size() < prefix_bytes) return {};
    const std::string prefix = std::exchange(prefix_, {});
    for (const char byte : prefix.substr(1)) left_ = left_ << 8U | static_cast<unsigned char>(byte);
    if (prefix.front() == 0 || left_ == 0) return {};
    if (prefix.front() != 1 || !format_) {
      return refuse(Reason::origin_failed,
                    "a gRPC message can't be searched for the credential: only gzip and deflate "
                    "can be read");
    }
    compressed_ = std::make_unique<CompressedBody>(search_, *format_);
    return append(plain_.finish());
  }

  Verdict<> take_message(std::string_view part) {
    left_ -= part.size();
    if (!compressed_) return append(plain_.feed(part));
    if (auto fed = append(compressed_->feed(part)); !fed || left_ > 0) return fed;
    auto finished = append(compressed_->finish());
    compressed_.reset();
    return finished;
  }

  SharedSearch search_;
  std::optional<Inflater::Format> format_;
  PlainBody plain_{search_};
  std::unique_ptr<CompressedBody> compressed_;  // during a compressed message
  std::string prefix_;
  std::size_t left_ = 0;
  std::string output_;
};

std::optional<Inflater::Format> format_of(std::string_view coding) {
  if (equals_ignoring_case(coding, "gzip") || equals_ignoring_case(coding, "x-gzip")) {
    return Inflater::Format::gzip;
  }
  if (equals_ignoring_case(coding, "deflate")) return Inflater::Format::deflate;
  return std::nullopt;
}

bool is_identity(std::string_view coding) {
  return equals_ignoring_case(coding, "identity");
}

void offer_readable(Fields& fields, std::string_view name, bool compression_allowed) {
  const auto offers = fields.items(name);
  std::vector<std::string> readable;
  for (const auto offer : offers) {
    const auto coding = trim(offer.substr(0, offer.find(';')));
    if (is_identity(coding) || (compression_allowed && format_of(coding))) {
      readable.emplace_back(offer);
    }
  }
  if (readable.size() == offers.size()) return;
  fields.set(name, readable.empty() ? "identity" : join(readable, ", "));
}

}  // namespace

Mask::Mask(std::span<const Secret> secrets)
    : search_(std::make_unique<SecretSearch>(spellings_of(secrets))) {}

Mask::~Mask() = default;

void Mask::apply(std::string& whole_text) const {
  for (const auto match : search_->find(whole_text)) overwrite(whole_text, match);
}

void Mask::apply(Fields& fields) const {
  for (Field& field : fields) {
    apply(field.name);
    apply(field.value);
  }
}

void Mask::apply(ResponseHead& head) const {
  apply(head.phrase);
  apply(head.fields);
}

void offer_readable_encodings(Fields& request_fields) {
  // A range of a compressed body can't be decoded without what comes before it.
  offer_readable(request_fields, "Accept-Encoding", !request_fields.find("Range"));
  offer_readable(request_fields, "grpc-accept-encoding", true);
  request_fields.erase("Sec-WebSocket-Extensions");
}

Verdict<BodyMasker> BodyMasker::open(std::shared_ptr<const Mask> mask, const ResponseHead& head) {
  const SecretSearch* const patterns = mask->search_.get();
  SharedSearch search(std::move(mask), patterns);
  auto codings = head.fields.items("Content-Encoding");
  std::erase_if(codings, is_identity);
  if (codings.empty() && is_grpc(head.version, head.fields)) {
    const auto format = format_of(head.fields.find("grpc-encoding").value_or(""));
    return BodyMasker(std::make_unique<GrpcBody>(std::move(search), format));
  }
  if (codings.empty() || !head.framing.has_body()) {
    return BodyMasker(std::make_unique<PlainBody>(std::move(search)));
  }
  // The coding's name is the origin's text, so it is not repeated.
  const auto format = codings.size() == 1 ? format_of(codings.front()) : std::nullopt;
  if (!format) {
    return refuse(Reason::origin_failed,
                  "the reply can't be searched for the credential: its Content-Encoding was not "
                  "offered, and only gzip or deflate, applied once, can be read");
  }
  constexpr int partial_content = 206;
  if (head.status == partial_content &&
      !head.fields.find("Content-Range").value_or("").starts_with("bytes 0-")) {
    return refuse(Reason::origin_failed,
                  "a range from the middle of a compressed body can't be searched for the "
                  "credential; ask for the whole body");
  }
  return BodyMasker(std::make_unique<CompressedBody>(std::move(search), *format));
}

BodyMasker BodyMasker::for_plain_text(std::shared_ptr<const Mask> mask) {
  const SecretSearch* const patterns = mask->search_.get();
  return BodyMasker(std::make_unique<PlainBody>(SharedSearch(std::move(mask), patterns)));
}

BodyMasker::BodyMasker(std::unique_ptr<State> state) : state_(std::move(state)) {}
BodyMasker::BodyMasker(BodyMasker&&) noexcept = default;
BodyMasker& BodyMasker::operator=(BodyMasker&&) noexcept = default;
BodyMasker::~BodyMasker() = default;

Verdict<std::string_view> BodyMasker::feed(std::string_view piece) {
  return state_->feed(piece);
}

Verdict<std::string_view> BodyMasker::finish() {
  return state_->finish();
}

std::size_t BodyMasker::piece_limit() const {
  return state_->piece_limit();
}

}  // namespace postern

#include "proxy/wire/secrets/masking.hpp"

#include <algorithm>
#include <array>
#include <deque>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/http/http2.hpp"
#include "proxy/wire/http/inflater.hpp"
#include "proxy/wire/secrets/secret_spellings.hpp"

namespace postern {
namespace {

using SharedMask = std::shared_ptr<const Mask>;

constexpr std::size_t inflate_room_bytes = 32 * limits::kib;
// Decodes to 8 MiB at the very most.
constexpr std::size_t compressed_piece_bytes = 8 * limits::kib;
// Input that decodes to nothing while what came before it could begin a secret.
constexpr std::size_t compressed_hold_bytes = 512 * limits::kib;

void overwrite(std::string& text, SecretSearch::Match match) {
  std::fill(text.data() + match.begin, text.data() + match.end, '*');
}

class PlainBody final : public BodyMasker::State {
 public:
  explicit PlainBody(SharedMask mask) : text_(std::move(mask)) {}

  Verdict<std::string_view> feed(std::string_view piece) override { return text_.feed(piece); }
  Verdict<std::string_view> finish() override { return text_.finish(); }
  std::size_t piece_limit() const override { return limits::read_bytes; }

 private:
  TextMasker text_;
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

// Passes on the longest prefix of the compressed bytes that decodes to cleared text alone.
class CompressedBody final : public BodyMasker::State {
 public:
  CompressedBody(SharedMask mask, Inflater::Format format)
      : mask_(std::move(mask)), inflater_(format) {}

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

  SharedMask mask_;
  Inflater inflater_;
  Lookout wire_{*mask_};
  Lookout decoded_{*mask_};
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
  GrpcBody(SharedMask mask, std::optional<Inflater::Format> format)
      : mask_(std::move(mask)), format_(format) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    output_.clear();
    while (!piece.empty()) {
      const bool in_prefix = left_ == 0;
      const auto part = piece.substr(0, in_prefix ? prefix_bytes - prefix_.size() : left_);
      piece.remove_prefix(part.size());
      auto taken = in_prefix ? take_prefix(part) : take_message(part);
      if (!taken) return pass(taken);
    }
    if (left_ == 0 && prefix_.empty()) output_ += plain_.finish();
    return output_;
  }

  Verdict<std::string_view> finish() override {
    if (compressed_) return compressed_->finish();
    return plain_.finish();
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
    output_ += plain_.feed(part);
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
    compressed_ = std::make_unique<CompressedBody>(mask_, *format_);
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

  SharedMask mask_;
  std::optional<Inflater::Format> format_;
  TextMasker plain_{mask_};
  std::unique_ptr<CompressedBody> compressed_;  // during a compressed message
  std::string prefix_;
  std::size_t left_ = 0;
  std::string output_;
};

bool is_identity(std::string_view coding) {
  return equals_ignoring_case(coding, "identity");
}

void offer_readable(Fields& fields, std::string_view name, bool compression_allowed) {
  const auto offers = fields.items(name);
  std::vector<std::string> readable;
  for (const auto offer : offers) {
    const auto coding = trim(offer.substr(0, offer.find(';')));
    if (is_identity(coding) || (compression_allowed && Inflater::format_of(coding))) {
      readable.emplace_back(offer);
    }
  }
  if (readable.size() == offers.size()) return;
  fields.set(name, readable.empty() ? "identity" : join(readable, ", "));
}

}  // namespace

Mask::Mask(std::span<const Secret> secrets, const Mask* earlier)
    : own_(std::make_shared<const SecretSearch>(spellings_of(secrets))),
      latest_(earlier != nullptr ? earlier->latest_ : std::make_shared<Search>()) {
  *latest_ = own_;
}

std::vector<SecretSearch::Match> Mask::find(std::string_view text) const {
  auto matches = own_->find(text);
  if (*latest_ == own_) return matches;
  const auto more = (*latest_)->find(text);
  matches.insert(matches.end(), more.begin(), more.end());
  return matches;
}

std::size_t Mask::open_tail(std::string_view text) const {
  const auto open = own_->open_tail(text);
  return *latest_ == own_ ? open : std::max(open, (*latest_)->open_tail(text));
}

void Mask::apply(std::string& whole_text) const {
  for (const auto match : find(whole_text)) overwrite(whole_text, match);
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

std::string_view TextMasker::release(std::string_view piece, bool last) {
  const bool joined = !held_.empty();
  const std::string_view text = joined ? output_.assign(held_).append(piece) : piece;
  const std::size_t free = text.size() - (last ? 0 : mask_->open_tail(text));
  auto matches = mask_->find(text);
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

void offer_readable_encodings(Fields& request_fields) {
  // A range of a compressed body can't be decoded without what comes before it.
  offer_readable(request_fields, "Accept-Encoding", !request_fields.find("Range"));
  offer_readable(request_fields, "grpc-accept-encoding", true);
  request_fields.erase("Sec-WebSocket-Extensions");
}

Verdict<BodyMasker> BodyMasker::open(std::shared_ptr<const Mask> mask, const ResponseHead& head) {
  auto codings = head.fields.items("Content-Encoding");
  std::erase_if(codings, is_identity);
  if (codings.empty() && is_grpc(head.version, head.fields)) {
    const auto format = Inflater::format_of(head.fields.find("grpc-encoding").value_or(""));
    return BodyMasker(std::make_unique<GrpcBody>(std::move(mask), format));
  }
  if (codings.empty() || !head.framing.has_body()) {
    return BodyMasker(std::make_unique<PlainBody>(std::move(mask)));
  }
  // The coding's name is the origin's text, so it is not repeated.
  const auto format = codings.size() == 1 ? Inflater::format_of(codings.front()) : std::nullopt;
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
  return BodyMasker(std::make_unique<CompressedBody>(std::move(mask), *format));
}

}  // namespace postern

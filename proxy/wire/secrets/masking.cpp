#include "proxy/wire/secrets/masking.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/http/http2.hpp"
#include "proxy/wire/http/inflater.hpp"
#include "proxy/wire/secrets/coded_body.hpp"
#include "proxy/wire/secrets/secret_spellings.hpp"

namespace postern {
namespace {

using SharedMask = std::shared_ptr<const Mask>;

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

// Each message follows a flag for compression and a length of four bytes. The caller may be waiting
// for a whole message before it lets the origin send more, so the end of one is not held back.
class GrpcBody final : public BodyMasker::State {
 public:
  GrpcBody(SharedMask mask, std::optional<Coding> format)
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
    compressed_ = compressed_body(mask_, *format_);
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
  std::optional<Coding> format_;
  TextMasker plain_{mask_};
  std::unique_ptr<BodyMasker::State> compressed_;  // during a compressed message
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
  // Brotli and zstd can take megabytes to decode, so they are read but not invited.
  // A range of a compressed body can't be decoded without what comes before it.
  offer_readable(request_fields, "Accept-Encoding", !request_fields.find("Range"));
  offer_readable(request_fields, "grpc-accept-encoding", true);
  request_fields.erase("Sec-WebSocket-Extensions");
}

Verdict<BodyMasker> BodyMasker::open(std::shared_ptr<const Mask> mask, const ResponseHead& head) {
  auto codings = head.fields.items("Content-Encoding");
  std::erase_if(codings, is_identity);
  if (is_grpc(head.version, head.fields) &&
      codings_of_reply(head.fields) == std::vector<Coding>()) {
    auto format = coding_named(head.fields.find("grpc-encoding").value_or(""));
    // In a denser one, a piece of many short messages could decode to no end.
    if (format != Coding::gzip && format != Coding::deflate) format.reset();
    return BodyMasker(std::make_unique<GrpcBody>(std::move(mask), format));
  }
  if (codings.empty() || !head.framing.has_body()) {
    return BodyMasker(std::make_unique<PlainBody>(std::move(mask)));
  }
  auto state = labelled_body(std::move(mask), head);
  if (!state) return pass(state);
  return BodyMasker(std::move(*state));
}

}  // namespace postern

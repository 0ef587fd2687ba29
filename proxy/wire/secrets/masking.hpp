// Keeps a secret out of what an origin sends back.
#pragma once

#include <memory>
#include <span>

#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/wire/http/message.hpp"
#include "proxy/wire/secrets/secret_search.hpp"

namespace postern {

// Some secrets in every spelling that is recognised: raw, base64 at any alignment, percent- and
// JSON-escaped. Costly to make, so it is made once per lease.
class Mask {
 public:
  // An `earlier` mask, and any before it, cover these secrets too until there is a later one. So a
  // reply that is already open can't bring back a secret that is sent meanwhile.
  explicit Mask(std::span<const Secret> secrets, const Mask* earlier = nullptr);

  // Overwrites each occurrence with as many asterisks.
  void apply(std::string& whole_text) const;
  void apply(Fields& fields) const;
  void apply(ResponseHead& head) const;

  // As `SecretSearch`'s.
  std::vector<SecretSearch::Match> find(std::string_view text) const;
  std::size_t open_tail(std::string_view text) const;

 private:
  using Search = std::shared_ptr<const SecretSearch>;
  Search own_;
  std::shared_ptr<Search> latest_;
};

// Text that may hold a secret.
struct WipedString : std::string {
  WipedString() = default;
  WipedString(const WipedString&) = delete;
  WipedString& operator=(const WipedString&) = delete;
  ~WipedString() { wipe(*this); }
};

// Masks one uncompressed text after another, each ended by `finish`. Otherwise as `BodyMasker`.
class TextMasker {
 public:
  explicit TextMasker(std::shared_ptr<const Mask> mask) : mask_(std::move(mask)) {}

  std::string_view feed(std::string_view piece) { return release(piece, false); }
  std::string_view finish() { return release({}, true); }

 private:
  std::string_view release(std::string_view piece, bool last);

  std::shared_ptr<const Mask> mask_;
  WipedString held_;               // as it came, so that overlapping occurrences are found
  std::size_t held_in_match_ = 0;  // how much of it ends an occurrence that began before it
  WipedString output_;
};

// Makes a request offer only the codings that can be masked: of bodies, gRPC and WebSocket.
void offer_readable_encodings(Fields& request_fields);

// Masks one reply's body as it streams, at the same length. Only a suffix that could begin a secret
// is held back, and never past the end of a gRPC message. A compressed body passes unchanged, and
// is broken off before a secret in it.
class BodyMasker {
 public:
  // Refuses a reply in a content coding that can't be read.
  static Verdict<BodyMasker> open(std::shared_ptr<const Mask> mask, const ResponseHead& head);

  // The bytes that may go on now, perhaps none. They last until the next call, or as long as
  // `piece` if that is shorter.
  Verdict<std::string_view> feed(std::string_view piece) { return state_->feed(piece); }
  // What was held back, once the body has ended.
  Verdict<std::string_view> finish() { return state_->finish(); }
  // The most to feed in one turn of the loop. A compressed piece can decode to a thousand times
  // its size, and all of that is searched before `feed` returns.
  std::size_t piece_limit() const { return state_->piece_limit(); }
  // What decoding takes now.
  std::size_t memory_bytes() const { return state_->memory_bytes(); }

  // One for each kind of body.
  class State {
   public:
    State() = default;
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    virtual ~State() = default;

    virtual Verdict<std::string_view> feed(std::string_view piece) = 0;
    virtual Verdict<std::string_view> finish() = 0;
    virtual std::size_t piece_limit() const = 0;
    virtual std::size_t memory_bytes() const { return 0; }
  };

 private:
  explicit BodyMasker(std::unique_ptr<State> state) : state_(std::move(state)) {}
  std::unique_ptr<State> state_;
};

}  // namespace postern

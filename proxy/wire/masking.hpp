// Keeps a secret out of what an origin sends back.
#pragma once

#include <memory>
#include <span>

#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/wire/message.hpp"

namespace postern {

class SecretSearch;

// Some secrets in every spelling that is recognised: raw, base64 at any alignment, percent- and
// JSON-escaped. Costly to make, so it is made once per lease.
class Mask {
 public:
  explicit Mask(std::span<const Secret> secrets);
  ~Mask();

  // Overwrites each occurrence with as many asterisks.
  void apply(std::string& whole_text) const;
  void apply(Fields& fields) const;
  void apply(ResponseHead& head) const;

 private:
  friend class BodyMasker;
  std::unique_ptr<const SecretSearch> search_;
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
  // For one text after another, each ended by `finish`.
  static BodyMasker for_plain_text(std::shared_ptr<const Mask> mask);
  BodyMasker(BodyMasker&&) noexcept;
  BodyMasker& operator=(BodyMasker&&) noexcept;
  ~BodyMasker();

  // The bytes that may go on now, perhaps none. They last until the next call, or as long as
  // `piece` if that is shorter.
  Verdict<std::string_view> feed(std::string_view piece);
  // What was held back, once the body has ended.
  Verdict<std::string_view> finish();
  // The most to feed in one turn of the loop. A compressed piece can decode to a thousand times
  // its size, and all of that is searched before `feed` returns.
  std::size_t piece_limit() const;

  class State;

 private:
  explicit BodyMasker(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace postern

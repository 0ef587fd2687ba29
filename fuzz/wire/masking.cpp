// Input: a mode, a seed for the cuts, then a body in which byte 1 stands for the secret, byte 2 for
// its first half and byte 3 for its second.
#include "proxy/wire/secrets/masking.hpp"

#include <array>
#include <map>
#include <random>

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "proxy/wire/byte_reader.hpp"
#include "proxy/wire/http/body_decoder.hpp"
#include "target.hpp"

namespace postern {
namespace {

constexpr std::array<std::string_view, 4> secrets{"sk-7Qw/e+Rt=9yUiopZx41", "abababab", "k\"e y",
                                                  "zq"};
constexpr std::size_t longest_body = 4096;

struct Mode {
  std::string_view label;
  std::string (*compress)(std::string_view) = nullptr;  // or else the body is as given
};

struct Relayed {
  std::string bytes;
  bool whole = false;
  bool too_dense = false;
};

// An `outdated` one was made for another secret, before this one was known.
const std::shared_ptr<const Mask>& mask_for(std::size_t index, bool outdated) {
  static std::map<std::pair<std::size_t, bool>, std::shared_ptr<const Mask>> masks;
  auto& mask = masks[{index, outdated}];
  if (mask) return mask;
  const std::array first{Secret(secrets[outdated ? (index + 1) % secrets.size() : index])};
  mask = std::make_shared<const Mask>(first);
  if (outdated) const Mask latest(std::array{Secret(secrets[index])}, mask.get());
  return mask;
}

std::string expand(std::string_view text, std::string_view secret) {
  const auto half = secret.size() / 2;
  const std::array pieces{secret, secret.substr(0, half), secret.substr(half)};
  std::string body;
  for (const char c : text.substr(0, longest_body)) {
    body += c >= 1 && c <= 3 ? pieces[static_cast<std::size_t>(c - 1)] : std::string_view(&c, 1);
  }
  return body;
}

std::string zlib_compress(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::string out(size, '\0');
  ensure(compress(reinterpret_cast<Bytef*>(out.data()), &size,
                  reinterpret_cast<const Bytef*>(text.data()), text.size()) == Z_OK,
         "zlib compresses");
  return out.substr(0, size);
}

// A frame for each few hundred bytes, so that a secret can lie across two.
std::string zstd_compress(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); at += 300) {
    const auto part = text.substr(at, 300);
    std::array<char, 1024> frame{};
    out.append(frame.data(),
               ZSTD_compress(frame.data(), frame.size(), part.data(), part.size(), 1));
  }
  return out;
}

std::string compress_twice(std::string_view text) {
  return zlib_compress(zstd_compress(text));
}

constexpr std::array<Mode, 8> modes{{{""},
                                     {"deflate", zlib_compress},
                                     {"gzip"},
                                     {"deflate"},
                                     {"zstd", zstd_compress},
                                     {"zstd, deflate", compress_twice},
                                     {"zstd"},
                                     {"br"}}};

std::string decode_what_can_be(std::string_view bytes, Coding coding) {
  BodyDecoder inflater(coding);
  std::array<char, 4096> room{};
  std::string text;
  while (const auto step = inflater.step(bytes, room)) {
    text += step->output;
    if (bytes.empty() && step->caught_up) break;
  }
  return text;
}

// A seed of zero feeds the body whole.
Relayed relay(const std::shared_ptr<const Mask>& mask, Mode mode, std::string_view body,
              unsigned seed) {
  ResponseHead head{.status = 200, .framing = {Framing::Kind::streamed}};
  if (!mode.label.empty()) head.fields.add("Content-Encoding", mode.label);
  auto masker = *BodyMasker::open(mask, head);
  std::minstd_rand random(seed);
  Relayed relayed;
  while (!body.empty()) {
    const auto piece = body.substr(0, seed == 0 ? body.size() : 1 + random() % seed);
    body.remove_prefix(piece.size());
    const auto out = masker.feed(piece);
    if (!out) {
      relayed.too_dense = out.error().detail.ends_with("too much");
      return relayed;
    }
    relayed.bytes += *out;
  }
  const auto rest = masker.finish();
  relayed.bytes += rest.value_or("");
  relayed.whole = rest.has_value();
  return relayed;
}

}  // namespace

void fuzz(std::string_view input) {
  ByteReader reader(input);
  const std::size_t choice = reader.u8();
  const unsigned seed = 1U + reader.u8();
  if (!reader.ok()) return;
  const auto mode = modes[(choice % 4) + (choice / 16 % 2 * 4)];
  const std::size_t index = choice / 4 % secrets.size();
  const auto& mask = mask_for(index, choice >= 128);
  const auto text = expand(input.substr(2), secrets[index]);
  const auto body = mode.compress != nullptr ? mode.compress(text) : text;

  const auto at_once = relay(mask, mode, body, 0);
  const auto in_pieces = relay(mask, mode, body, seed);
  if (at_once.too_dense) return;  // the allowance grows with each piece
  ensure(at_once.whole == in_pieces.whole, "where the body is cut does not change the verdict");
  ensure(!in_pieces.bytes.contains(secrets[index]), "the secret never comes out");
  std::string masked = body;
  mask->apply(masked);
  if (mode.label.empty()) {
    ensure(at_once.bytes == masked && in_pieces.bytes == masked, "every cut masks the same bytes");
    return;
  }
  // Text under a wrong label is masked, and anything else holds nothing to mask.
  ensure(masked.starts_with(in_pieces.bytes), "compressed bytes are never changed");
  ensure(!in_pieces.whole || in_pieces.bytes == masked, "a body that is not broken off is whole");
  std::string decoded = in_pieces.bytes;
  Fields fields;
  fields.add("Content-Encoding", mode.label);
  const auto codings = codings_of_reply(fields).value();
  for (const Coding coding : codings) decoded = decode_what_can_be(decoded, coding);
  ensure(!decoded.contains(secrets[index]), "the secret can't be decoded from what came out");
  if (mode.compress != nullptr && mask->find(text).empty() && masked == body &&
      mask->find(zstd_compress(text)).empty()) {
    ensure(in_pieces.whole, "a clean body arrives");
  }
}

}  // namespace postern

// Input: a mode, a seed for the cuts, then a body in which byte 1 stands for the secret, byte 2 for
// its first half and byte 3 for its second.
#include "proxy/wire/secrets/masking.hpp"

#include <array>
#include <map>
#include <random>

#define ZLIB_CONST
#include <zlib.h>

#include "proxy/wire/byte_reader.hpp"
#include "proxy/wire/http/inflater.hpp"
#include "target.hpp"

namespace postern {
namespace {

constexpr std::array<std::string_view, 4> secrets{"sk-7Qw/e+Rt=9yUiopZx41", "abababab", "k\"e y",
                                                  "zq"};
constexpr std::size_t longest_body = 4096;

enum class Mode { plain, compressed_here, gzip_as_given, deflate_as_given };

struct Relayed {
  std::string bytes;
  bool whole = false;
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

std::string decode_what_can_be(std::string_view bytes, Inflater::Format format) {
  Inflater inflater(format);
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
  if (mode != Mode::plain) {
    head.fields.add("Content-Encoding", mode == Mode::gzip_as_given ? "gzip" : "deflate");
  }
  auto masker = *BodyMasker::open(mask, head);
  std::minstd_rand random(seed);
  Relayed relayed;
  while (!body.empty()) {
    const auto piece = body.substr(0, seed == 0 ? body.size() : 1 + random() % seed);
    body.remove_prefix(piece.size());
    const auto out = masker.feed(piece);
    if (!out) return relayed;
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
  const auto mode = static_cast<Mode>(choice % 4);
  const std::size_t index = choice / 4 % secrets.size();
  const auto& mask = mask_for(index, choice >= 128);
  const auto text = expand(input.substr(2), secrets[index]);
  const auto body = mode == Mode::compressed_here ? zlib_compress(text) : text;

  const auto at_once = relay(mask, mode, body, 0);
  const auto in_pieces = relay(mask, mode, body, seed);
  ensure(at_once.whole == in_pieces.whole, "where the body is cut does not change the verdict");
  ensure(!in_pieces.bytes.contains(secrets[index]), "the secret never comes out");
  if (mode == Mode::plain) {
    std::string masked = body;
    mask->apply(masked);
    ensure(at_once.bytes == masked && in_pieces.bytes == masked, "every cut masks the same bytes");
    return;
  }
  ensure(body.starts_with(in_pieces.bytes), "compressed bytes are never changed");
  ensure(!in_pieces.whole || in_pieces.bytes == body, "a body that is not broken off is whole");
  const auto format =
      mode == Mode::gzip_as_given ? Inflater::Format::gzip : Inflater::Format::deflate;
  ensure(!decode_what_can_be(in_pieces.bytes, format).contains(secrets[index]),
         "the secret can't be decoded from what came out");
}

}  // namespace postern

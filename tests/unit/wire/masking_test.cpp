#include "proxy/wire/secrets/masking.hpp"

#include <algorithm>
#include <array>
#include <random>

#define ZLIB_CONST
#include <zlib.h>

#include "catch.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/wire/http/inflater.hpp"
#include "proxy/wire/http/websocket.hpp"

namespace postern {
namespace {

const std::string key = "sk-7Qw/e+Rt=9 yU<io>pZx41";
constexpr int gzip_bits = MAX_WBITS + 16;

std::shared_ptr<const Mask> mask_of(std::string_view secret) {
  const std::array secrets{Secret(secret)};
  return std::make_shared<const Mask>(secrets);
}

ResponseHead reply_in(std::string_view coding) {
  ResponseHead head{.status = 200, .framing = {Framing::Kind::streamed}};
  if (!coding.empty()) head.fields.add("Content-Encoding", coding);
  return head;
}

struct Relayed {
  std::string bytes;
  bool whole = false;
};

Relayed relay(const std::shared_ptr<const Mask>& mask, std::string_view coding,
              std::string_view body, std::size_t piece_size) {
  auto masker = BodyMasker::open(mask, reply_in(coding));
  Relayed relayed;
  for (std::size_t at = 0; at < body.size(); at += piece_size) {
    const auto out = masker.value().feed(body.substr(at, piece_size));
    if (!out) return relayed;
    relayed.bytes += *out;
  }
  const auto rest = masker.value().finish();
  relayed.bytes += rest.value_or("");
  relayed.whole = rest.has_value();
  return relayed;
}

std::string compress(std::string_view text, int bits = gzip_bits, int level = 6,
                     int flush = Z_FINISH) {
  z_stream stream{};
  REQUIRE(deflateInit2(&stream, level, Z_DEFLATED, bits, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  std::string out(text.size() + 1024, '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  deflate(&stream, flush);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

// As much as a client could get out of these bytes.
std::string decompress(std::string_view bytes, int bits) {
  z_stream stream{};
  REQUIRE(inflateInit2(&stream, bits) == Z_OK);
  std::string out(1 << 16, '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  inflate(&stream, Z_SYNC_FLUSH);
  out.resize(stream.total_out);
  inflateEnd(&stream);
  return out;
}

TEST_CASE("each spelling is masked at its length, wherever the body is cut") {
  const auto mask = mask_of(key);
  const std::vector<std::string> spellings{
      key,
      "sk-7Qw%2Fe%2BRt%3D9%20yU%3Cio%3EpZx41",
      "sk-7Qw%2fe%2bRt%3d9+yU%3cio%3epZx41",
      "sk-7Qw/e%2BRt%3D9%20yU%3Cio%3EpZx41",
      R"(sk-7Qw\/e+Rt=9 yU<io>pZx41)",
      R"(sk-7Qw/e+Rt=9 yU\u003cio\u003epZx41)",
  };
  for (const auto& spelling : spellings) {
    const std::string body = fmt::format("a {0}{0} sk-7 z", spelling);
    const std::string masked = fmt::format("a {0}{0} sk-7 z", std::string(spelling.size(), '*'));
    for (std::size_t size = 1; size <= body.size(); ++size) {
      CAPTURE(spelling, size);
      REQUIRE(relay(mask, "", body, size).bytes == masked);
    }
  }
}

TEST_CASE("base64 is masked at every alignment, in both alphabets") {
  const auto mask = mask_of(key);
  for (const auto encode : {to_base64, to_base64url}) {
    for (const std::string user : {"", "u:", "us:", "use:"}) {
      std::string text = encode(user + key + "!");
      mask->apply(text);
      CAPTURE(text);
      CHECK(std::ranges::count(text, '*') >= std::ssize(key) * 4 / 3 - 1);
    }
  }
}

TEST_CASE("the status line, names and values are masked") {
  ResponseHead head{.status = 401, .phrase = "bad token-123456"};
  head.fields.add("X-token-123456", "a token-123456 b");
  mask_of("token-123456")->apply(head);
  CHECK(head.phrase == "bad ************");
  CHECK(head.fields.find("X-************") == "a ************ b");
}

TEST_CASE("only what could begin a secret is held back") {
  auto masker = *BodyMasker::open(mask_of("sk-0123456789"), reply_in(""));
  CHECK(*masker.feed("data: sk-01\n\n") == "data: sk-01\n\n");
  CHECK(*masker.feed("data: sk-01") == "data: ");
  CHECK(*masker.feed(" no\n") == "sk-01 no\n");
  CHECK(masker.feed("sk-012345678")->empty());
  CHECK(*masker.finish() == "sk-012345678");
}

TEST_CASE("what is held back does not tell a right guess from a wrong one") {
  const auto mask = mask_of("sk-0123456789");
  for (const std::string_view guess : {"sk-01234", "sk-01235", "sk-0zzzz"}) {
    CHECK(BodyMasker::open(mask, reply_in(""))->feed(guess) == "");
  }
}

TEST_CASE("secrets that overlap themselves are masked as a plain search would") {
  std::mt19937 random(7);
  const auto word = [&random](std::size_t length) {
    std::string text;
    while (text.size() < length) text += random() % 4 == 0 ? '~' : '-';
    return text;
  };
  for (std::size_t round = 0; round < 200; ++round) {
    const auto secret = word(1 + round % 12);
    const auto body = word(100);
    auto expected = body;
    for (auto at = body.find(secret); at != body.npos; at = body.find(secret, at + 1)) {
      expected.replace(at, secret.size(), secret.size(), '*');
    }
    CAPTURE(secret, body);
    REQUIRE(relay(mask_of(secret), "", body, 1 + random() % 20).bytes == expected);
  }
}

TEST_CASE("a compressed body arrives unchanged, or is broken off before the secret") {
  const auto [coding, bits] = GENERATE(table<std::string, int>(
      {{"gzip", gzip_bits}, {"deflate", MAX_WBITS}, {"deflate", -MAX_WBITS}}));
  const auto mask = mask_of(key);
  for (const int level : {0, 6}) {
    const auto clean = compress("before sk-7Qw after sk-", bits, level);
    const auto leaking = compress("before " + key + " after", bits, level);
    for (std::size_t size = 1; size <= leaking.size(); ++size) {
      CAPTURE(coding, bits, level, size);
      const auto passed = relay(mask, coding, clean, size);
      REQUIRE((passed.whole && passed.bytes == clean));
      const auto broken = relay(mask, coding, leaking, size);
      REQUIRE(!broken.whole);
      REQUIRE(std::string("before ").starts_with(decompress(broken.bytes, bits)));
    }
  }
}

TEST_CASE("a compressed event goes on as soon as it is flushed") {
  const auto event = compress("data: one\n\n", gzip_bits, 6, Z_SYNC_FLUSH);
  auto masker = *BodyMasker::open(mask_of(key), reply_in("gzip"));
  CHECK(*masker.feed(event) == event);
}

TEST_CASE("gzip can't hide a secret across members, in its header, or behind damage") {
  const auto mask = mask_of(key);
  CHECK(relay(mask, "gzip", compress("one") + compress("two"), 5).whole);
  CHECK(!relay(mask, "gzip", compress(key.substr(0, 9)) + compress(key.substr(9)), 5).whole);

  auto named = compress("text");
  named[3] = '\x08';  // FNAME
  named.insert(10, key + '\0');
  const auto relayed = relay(mask, "gzip", named, 3);
  CHECK(!relayed.whole);
  CHECK(!relayed.bytes.contains("sk-7"));
  CHECK(relay(mask, "gzip", "not gzip\x01" + key, 100).bytes.empty());
  CHECK(relay(mask, "gzip", "t\xc3\xa9xt " + key, 1).bytes.ends_with(std::string(key.size(), '*')));
}

TEST_CASE("a body that can't be read is refused") {
  const auto mask = mask_of(key);
  for (const auto* coding : {"compress", "gzip, unheard-of", "gzip, gzip, gzip"}) {
    auto head = reply_in(coding);
    CHECK(!BodyMasker::open(mask, head));
    head.framing = {};
    CHECK(BodyMasker::open(mask, head));
  }
  auto range = reply_in("gzip");
  range.status = 206;
  range.fields.add("Content-Range", "bytes 10-20/30");
  CHECK(!BodyMasker::open(mask, range));
  range.fields.set("Content-Range", "bytes 0-20/30");
  CHECK(BodyMasker::open(mask, range));
}

TEST_CASE("a request offers only codings that can be read") {
  const auto offered = [](std::string_view offer, bool range = false) {
    Fields fields;
    fields.add("Accept-Encoding", offer);
    if (range) fields.add("Range", "bytes=5-");
    offer_readable_encodings(fields);
    return std::string(*fields.find("Accept-Encoding"));
  };
  CHECK(offered("gzip,deflate") == "gzip,deflate");
  CHECK(offered("br, GZIP;q=0.5, zstd") == "GZIP;q=0.5");
  CHECK(offered("*") == "identity");
  CHECK(offered("gzip", true) == "identity");
}

TEST_CASE("a character past 16 bits is masked as JSON escapes it") {
  std::string text = R"("key-\ud83d\udd11-7Qw9")";
  mask_of("key-\xf0\x9f\x94\x91-7Qw9")->apply(text);
  CHECK_FALSE(text.contains("7Qw9"));
}

TEST_CASE("a compressed body that stops within what may be a secret stays broken") {
  const auto cut = compress("text " + key.substr(0, 20), gzip_bits, 6, Z_SYNC_FLUSH);
  const auto relayed = relay(mask_of(key), "x-gzip", cut, cut.size());
  CHECK_FALSE(relayed.whole);
  CHECK_FALSE(decompress(relayed.bytes, gzip_bits).contains(key.substr(0, 20)));

  auto masker = BodyMasker::open(mask_of(key), reply_in("gzip")).value();
  CHECK_FALSE(masker.feed(compress(key)).has_value());
  CHECK_FALSE(masker.feed(compress("harmless")).has_value());
  CHECK_FALSE(masker.finish().has_value());
}

TEST_CASE("gRPC messages are searched wherever they are cut, or refused") {
  const auto message = [](char flag, const std::string& bytes) {
    return std::string{flag, 0, 0, 0, static_cast<char>(bytes.size())} + bytes;
  };
  const auto bytewise = [](std::string_view coding, const std::string& body) {
    ResponseHead head{.status = 200, .version = HttpVersion::http2};
    head.fields.add("content-type", "application/grpc");
    head.fields.add("grpc-encoding", coding);
    auto masker = BodyMasker::open(mask_of(key), head).value();
    std::string out;
    for (const char& byte : body) {
      const auto cleared = masker.feed({&byte, 1});
      if (!cleared) return std::string("refused");
      out += *cleared;
    }
    return out.append(masker.finish().value());
  };
  const auto harmless = message(1, "") + message(1, compress("text")) + message(0, "text");
  CHECK(bytewise("gzip", harmless) == harmless);
  CHECK(bytewise("gzip", harmless.substr(0, 12)) == harmless.substr(0, 12));
  CHECK(bytewise("gzip", message(0, key)).size() == message(0, key).size());
  CHECK_FALSE(bytewise("gzip", message(0, key)).contains(key));
  CHECK(bytewise("gzip", message(1, compress(key))) == "refused");
  CHECK(bytewise("gzip", message(2, "text")) == "refused");
  CHECK(bytewise("snappy", message(1, "text")) == "refused");
}

TEST_CASE("a WebSocket frame of an impossible length is refused") {
  using namespace std::string_view_literals;
  for (const auto frame : {"\x82\x7f\x80\0\0\0\0\0\0\0"sv, "\x09\x00"sv, "\x89\x7e\x00\x7e"sv}) {
    std::string out;
    CHECK_FALSE(WebSocketMasker(mask_of(key)).feed(frame, out).has_value());
    CHECK(out.empty());
  }
}

TEST_CASE("short secrets are masked in whatever order they come") {
  std::string text = "cd-ab";
  Mask(std::array{Secret("ab"), Secret("cd")}).apply(text);
  CHECK(text == "**-**");
}

TEST_CASE("a mask that is in use covers its own secrets and those of the latest one") {
  const auto first = mask_of("first-secret");
  auto masker = BodyMasker::open(first, reply_in("")).value();
  const Mask second(std::array{Secret("second-secret")}, first.get());
  const Mask third(std::array{Secret("third-secret")}, &second);
  CHECK(*masker.feed("first-secret third-") == "************ ");
  CHECK(*masker.feed("secret\n") == "************\n");
}

TEST_CASE("only zeros, or another gzip member, may follow a compressed body") {
  const auto mask = mask_of(key);
  CHECK(relay(mask, "gzip", compress("one") + std::string(9, '\0'), 4).whole);
  CHECK_FALSE(relay(mask, "deflate", compress("one", MAX_WBITS) + "more", 4).whole);
}

TEST_CASE("a body that was compressed with a dictionary is refused") {
  std::string_view header = "\x78\xbb\x01\x02\x03\x04";
  std::array<char, 16> room{};
  const auto step = Inflater(Inflater::Format::deflate).step(header, room);
  CHECK((!step && step.error().message == "it needs a dictionary"));
}

TEST_CASE("empty blocks after what could begin a secret are not held without end") {
  const auto start = compress("text " + key.substr(0, 9), -MAX_WBITS, 6, Z_SYNC_FLUSH);
  std::string body = start;
  while (body.size() < 600'000) body.append("\0\0\0\xff\xff", 5);
  auto masker = BodyMasker::open(mask_of(key), reply_in("deflate")).value();
  Verdict<std::string_view> fed;
  for (std::size_t at = 0; fed && at < body.size(); at += masker.piece_limit()) {
    fed = masker.feed(std::string_view(body).substr(at, masker.piece_limit()));
  }
  CHECK((!fed && fed.error().detail.contains("decodes to nothing")));
}

}  // namespace
}  // namespace postern

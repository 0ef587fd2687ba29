// JSON, encodings, text, times, secrets and files.
#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

#include "catch.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/names/destination.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/text.hpp"
#include "proxy/core/time.hpp"

namespace postern {
namespace sample {

enum class Colour { red, green };
BOOST_DESCRIBE_ENUM(Colour, red, green)

struct Record {
  Hostname host;
  std::uint16_t port;
  std::optional<Colour> colour;
  std::optional<std::map<std::string, std::vector<bool>>> flags;
  std::optional<WallTime> time;
};
BOOST_DESCRIBE_STRUCT(Record, (), (host, port, colour, flags, time))

}  // namespace sample
namespace {

using namespace std::string_literals;
using Pairs = std::vector<std::pair<std::string, std::string>>;

// The record as it is written again, or the error.
std::string through_record(std::string_view text) {
  const auto record = from_json<sample::Record>(parse_json(text).value());
  return record ? write_json(to_json(*record)) : record.error().message;
}

TEST_CASE("a struct goes to JSON and back") {
  const std::string full =
      R"({"host":"a.test","port":65535,"colour":"green","flags":{"a":[true,false]},"time":1500})";
  CHECK(through_record(full) == full);
  CHECK(through_record(R"({"later":1,"port":0,"host":"A.test."})") ==
        R"({"host":"a.test","port":0,"colour":null,"flags":null,"time":null})");
}

TEST_CASE("JSON of the wrong shape gets an error that names the member") {
  for (const auto& [member, error] : Pairs{
           {R"("colour":"red")", "port: expected a whole number in range"},
           {R"("port":65536)", "port: expected a whole number in range"},
           {R"("port":-1)", "port: expected a whole number in range"},
           {R"("port":1.5)", "port: expected a whole number in range"},
           {R"("port":1e300)", "port: expected a whole number in range"},
           {R"("port":"1")", "port: expected a whole number in range"},
           {R"("port":1,"colour":"blue")", "colour: expected one of the known words"},
           {R"("port":1,"flags":[])", "flags: expected an object"},
           {R"("port":1,"flags":{"a":true})", "flags: expected an array"},
           {R"("port":1,"flags":{"a":[1]})", "flags: expected true or false"},
       }) {
    CHECK(through_record(R"({"host":"a.test",)" + member + "}") == error);
  }
  CHECK(through_record("[]") == "expected an object");
  CHECK(through_record(R"({"host":"","port":1})") == "host: '' is not a host name: it is empty");
}

TEST_CASE("malformed JSON is an error") {
  for (const auto& text : {""s, "{"s, "{} {}"s, "[1,]"s, "\"\n\""s, std::string(10'000, '[')}) {
    CHECK_FALSE(parse_json(text));
  }
}

TEST_CASE("a JSON string holds control characters, and stays on one line") {
  const auto text = "a\0\r\n\"\\\x1b é"s;
  const auto written = write_json(to_json(text));
  CHECK_FALSE(written.contains('\n'));
  CHECK(from_json<std::string>(parse_json(written).value()).value() == text);
}

TEST_CASE("written JSON is valid even when a string is not UTF-8") {
  const auto written = write_json(to_json("é\xff\xe2\x82\"€"s));
  CHECK(from_json<std::string>(parse_json(written).value()).value() == "é\ufffd\ufffd\ufffd\"€");
}

TEST_CASE("base64 matches RFC 4648") {
  for (const auto& [bytes, text] : Pairs{{"", ""},
                                         {"f", "Zg=="},
                                         {"fo", "Zm8="},
                                         {"foobar", "Zm9vYmFy"},
                                         {"\xfb\xff\0"s, "+/8A"}}) {
    CHECK(to_base64(bytes) == text);
    CHECK(from_base64(text) == bytes);
    CHECK(from_base64(to_base64url(bytes)) == bytes);
  }
  CHECK(to_base64url("\xfb\xff") == "-_8");
  for (const auto* text : {"Z", "Zg=a", "Zm 9v", "Zm9v\n", "Zm\xff"})
    CHECK_FALSE(from_base64(text));
}

TEST_CASE("percent-decoding leaves a broken escape as it is") {
  CHECK(percent_encode("a-._~ /\xff") == "a-._~%20%2F%FF");
  CHECK(percent_decode("%2f%2F%00%252e+") == "//\0%2e+"s);
  for (const std::string text : {"%", "a%2", "%zz", "%-1", "%+1", "% 1"}) {
    CHECK(percent_decode(text) == text);
  }
}

TEST_CASE("only well-formed UTF-8 gives a code point") {
  std::string_view text = "aé€😀";
  for (const char32_t code : {U'a', U'é', U'€', U'😀'}) CHECK((take_code_point(text) == code));
  for (const std::string_view bad :
       {"", "\x80", "\xc0\xaf", "\xe0\x80\xaf", "\xe2\x82", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    text = bad;
    CHECK_FALSE(take_code_point(text).has_value());
    CHECK(text.size() == bad.size());
  }
}

TEST_CASE("untrusted text is made safe to show") {
  CHECK(printable("a\x1b[2J\r\n\x7f\x9b") == "a\\x1b[2J\\x0d\\x0a\\x7f\\x9b");
  CHECK(printable("abcd", 3) == "abc...");
  CHECK(printable("abc", 3) == "abc");
}

TEST_CASE("times are RFC 3339 in UTC") {
  using std::chrono::milliseconds;
  CHECK(format_time(WallTime(milliseconds(7))) == "1970-01-01T00:00:00.007Z");
  CHECK(format_time(WallTime(milliseconds(1'709'251'199'999))) == "2024-02-29T23:59:59.999Z");
}

TEST_CASE("SHA-256 matches FIPS 180") {
  CHECK(to_hex(sha256("abc")) ==
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_CASE("every reason's code leads back to it") {
  for (int index = 0; index <= static_cast<int>(Reason::origin_failed); ++index) {
    const auto reason = static_cast<Reason>(index);
    CHECK(reason_from_code(code_of(reason)) == reason);
    CHECK((http_status_of(reason) == 200) == (kind_of(reason) == ReasonKind::allowed));
  }
  CHECK_FALSE(reason_from_code("Allowed"));
}

TEST_CASE("a secret equals only the whole of its value") {
  std::string text = "sesame";
  const auto secret = Secret::take(text);
  CHECK(text.empty());
  CHECK(secret.equals("sesame"));
  for (const auto* other : {"", "sesam", "sesame ", "Sesame"}) CHECK_FALSE(secret.equals(other));
}

TEST_CASE("a file is replaced whole and privately, and read within a limit") {
  namespace fs = std::filesystem;
  std::string name = fs::temp_directory_path() / "postern-XXXXXX";
  REQUIRE(::mkdtemp(name.data()) != nullptr);
  const auto directory = fs::path(name) / "a/b";
  CHECK(make_private_directory(directory));
  CHECK(fs::status(directory.parent_path()).permissions() == fs::perms::owner_all);

  const std::string content(20'000, 'x');
  fs::create_symlink("target", directory / "file");
  CHECK(replace_file(directory / "file", content));
  CHECK_FALSE(fs::exists(directory / "target"));
  CHECK(fs::status(directory / "file").permissions() ==
        (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(read_file(directory / "file", content.size()).value_or("") == content);
  CHECK_FALSE(read_file(directory / "file", content.size() - 1));
  CHECK_FALSE(read_file(directory));
  CHECK_FALSE(make_private_directory(directory / "file/c"));
  fs::remove_all(name);
}

}  // namespace
}  // namespace postern

#include "proxy/wire/secrets/sigv4.hpp"

#include <cstdlib>
#include <set>
#include <span>

#include "catch.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/secrets/aws_error.hpp"

namespace postern {
namespace {

// 2015-08-30T12:36:00Z, which every case of the suite uses.
constexpr WallTime suite_time{std::chrono::seconds(1'440'938'160)};

// The suite has raw spaces in targets and folded lines, which the real parser refuses.
RequestHead read_suite_request(std::string_view head) {
  const auto lines = split(head, '\n');
  const auto first = lines[0].substr(0, lines[0].rfind(' '));
  RequestHead request{.method = std::string(first.substr(0, first.find(' '))),
                      .target = std::string(first.substr(first.find(' ') + 1))};
  for (const auto line : std::span(lines).subspan(1)) {
    if (line.starts_with(' ')) {
      std::prev(request.fields.end())->value += line;
    } else if (!line.empty()) {
      request.fields.add(line.substr(0, line.find(':')), line.substr(line.find(':') + 1));
    }
  }
  return request;
}

void check_suite_case(const std::filesystem::path& directory) {
  CAPTURE(directory.filename().native());
  const auto context =
      parse_json(read_file(directory / "context.json").value()).value().as_object();
  const auto text_of = [](const json::value& value) {
    return std::string(value.as_string().subview());
  };
  const auto text = read_file(directory / "request.txt").value();
  const auto head_size = std::min(text.find("\n\n"), text.size());
  auto request = read_suite_request(std::string_view(text).substr(0, head_size));
  const auto hash = to_hex(sha256(text.substr(std::min(head_size + 2, text.size()))));

  const auto& keys = context.at("credentials").as_object();
  const auto* omit = context.if_contains("omit_session_token");
  request.fields.add("X-Amz-Date", "20150830T123600Z");
  if (keys.contains("token") && (omit == nullptr || !omit->as_bool())) {
    request.fields.add("X-Amz-Security-Token", text_of(keys.at("token")));
  }
  if (context.at("sign_body").as_bool()) request.fields.add("X-Amz-Content-Sha256", hash);
  std::set<std::string> names;
  for (const Field& field : request.fields) names.insert(to_lower(field.name));

  const auto rule =
      context.at("normalize").as_bool() ? sigv4::PathRule::normalised : sigv4::PathRule::as_sent;
  const auto canonical =
      sigv4::canonical_request(request, {names.begin(), names.end()}, rule, hash);
  CHECK(canonical == read_file(directory / "header-canonical-request.txt").value());
  const sigv4::Intent intent{text_of(context.at("region")), text_of(context.at("service"))};
  CHECK(sigv4::signature(canonical, Secret(text_of(keys.at("secret_access_key"))), intent,
                         suite_time) == read_file(directory / "header-signature.txt").value());
}

TEST_CASE("SigV4 agrees with the vectors of aws-c-auth") {
  const char* named = std::getenv("POSTERN_SIGV4_SUITE");
  const std::filesystem::path suite = named != nullptr ? named : "../shared/sigv4-suite/v4";
  if (named == nullptr && !is_directory(suite)) {
    WARN("skipped: set POSTERN_SIGV4_SUITE to aws-c-auth's tests/aws-signing-test-suite/v4");
    return;
  }
  int cases = 0;
  for (const auto& entry : std::filesystem::directory_iterator(suite)) {
    check_suite_case(entry.path());
    ++cases;
  }
  CHECK(cases >= 38);
}

TEST_CASE("only S3 leaves a path's escapes and dots as they are") {
  const RequestHead request{.method = "GET", .target = "/a%20b//./c/?b&a=x+y&a=%2f"};
  CHECK(sigv4::canonical_request(request, {}, sigv4::PathRule::as_sent, "")
            .starts_with("GET\n/a%20b//./c/\na=%2F&a=x%20y&b=\n"));
  CHECK(sigv4::canonical_request(request, {}, sigv4::PathRule::normalised, "")
            .starts_with("GET\n/a%2520b/c/\n"));
}

TEST_CASE("a signature covers what the client asked for and AWS demands, and no hop's fields") {
  RequestHead request{.method = "PUT", .authority = "s3.test", .target = "/"};
  for (const auto* name : {"Range", "Expect", "Accept", "X-Amz-Acl", "X-Amz-Security-Token"}) {
    request.fields.add(name, "x");
  }
  const sigv4::Intent intent{"us-east-1", "s3", {"range", "expect", "absent"}};
  sigv4::sign(request, *sigv4::Keys::parse(Secret("ID:SECRET")), intent, "UNSIGNED-PAYLOAD",
              suite_time);
  const auto made = sigv4::Authorization::parse(*request.fields.find("Authorization")).value();
  CHECK(made.key_id == "ID");
  CHECK(join(made.intent.signed_names, ";") == "host;range;x-amz-acl;x-amz-date");
}

TEST_CASE("keys and signatures that lack a part are not read") {
  for (const auto* keys : {"id", "a:b:c:d", ":secret", "id:"}) {
    CAPTURE(keys);
    CHECK_FALSE(sigv4::Keys::parse(Secret(keys)).has_value());
  }
  const auto reads = [](std::string_view credential, std::string_view rest) {
    return sigv4::Authorization::parse(
               fmt::format("AWS4-HMAC-SHA256 Credential={}, {}", credential, rest))
        .has_value();
  };
  constexpr auto scope = "id/20260101/eu-west-1/s3/aws4_request";
  constexpr auto rest = "SignedHeaders=host, Signature=1";
  CHECK(reads(scope, rest));
  CHECK_FALSE(reads(scope, "SignedHeaders=host, Signature=1, Signature=2"));
  CHECK_FALSE(reads(scope, "Other=host, Signature=1"));
  CHECK_FALSE(reads(scope, "SignedHeaders=host, Signature="));
  CHECK_FALSE(reads("id/s3/aws4_request", rest));
  CHECK_FALSE(reads("id/20260101/eu-west-1/s3/sts/aws4_request", rest));
  CHECK_FALSE(reads("id/20260101/eu-west-1/s3/other", rest));
  CHECK_FALSE(sigv4::Authorization::parse("AWS4-HMAC-SHA256").has_value());
}

TEST_CASE("an error for S3 is well-formed XML") {
  RequestHead request;
  request.fields.add("Authorization",
                     "AWS4-HMAC-SHA256 Credential=id/1/r/s3/aws4_request, SignedHeaders=host, "
                     "Signature=1");
  CHECK(aws_error_for(request, "code", "<a>&")->text ==
        "<Error><Code>code</Code><Message>&#60;a&#62;&#38;</Message></Error>");
}

TEST_CASE("a path can't climb above the root, and a tab counts as a space") {
  RequestHead request{.method = "GET", .target = "/../a"};
  request.fields.add("X-A", "b\t c");
  CHECK(sigv4::canonical_request(request, {"x-a"}, sigv4::PathRule::normalised, "")
            .starts_with("GET\n/a\n\nx-a:b c\n"));
}

TEST_CASE("S3's other services sign a path as S3 does") {
  const auto merges_slashes = [](const std::string& service) {
    const auto signed_at = [&service](const char* target) {
      RequestHead request{.method = "GET", .authority = "a.test", .target = target};
      sigv4::sign(request, *sigv4::Keys::parse(Secret("ID:SECRET")), {"r", service}, "",
                  suite_time);
      return std::string(*request.fields.find("Authorization"));
    };
    return signed_at("/a//b") == signed_at("/a/b");
  };
  CHECK(merges_slashes("sqs"));
  CHECK_FALSE(merges_slashes("s3express"));
  CHECK_FALSE(merges_slashes("s3-outposts"));
}

}  // namespace
}  // namespace postern

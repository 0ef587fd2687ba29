#include "catch.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/policy/credentials/aws.hpp"
#include "proxy/policy/credentials/check.hpp"
#include "proxy/policy/credentials/places.hpp"

namespace postern {
namespace {

const std::string stand_in = "postern_placeholder_0123456789abcdefghjkmnpqrstvwxyz";
const std::string their_key = "sk-SomebodyElses0123456789";

std::string basic(const std::string& pair) {
  return "Basic " + to_base64(pair);
}

// One credential for api.test, and one request to change before it is sent.
struct Sending {
  Sending() { scope.hosts.push_back({.host = *HostPattern::parse("api.test")}); }

  // The request as the origin would get it, or the code of the refusal.
  std::string send(const std::vector<Field>& fields, const std::string& target = "/") const {
    RequestHead request{.method = method, .target = target};
    for (const auto& field : fields) request.fields.add(field.name, field.value);
    const std::vector<SessionCredential> credentials{{scope, stand_in}};
    const auto chosen = check_credentials(credentials, *Destination::parse(to), transport, request);
    if (!chosen) return refused(chosen.error());
    for (const auto* credential : *chosen) {
      const auto filled = fill_slot(*credential, Secret(value), request);
      if (!filled) return refused(filled.error());
    }
    std::string text = request.target;
    for (const auto& field : request.fields)
      text += fmt::format("|{}: {}", field.name, field.value);
    return text;
  }

  std::string refused(const Refusal& refusal) const {
    for (const auto& hidden : {stand_in, their_key, value}) CHECK(!refusal.detail.contains(hidden));
    return std::string(code_of(refusal.reason));
  }

  CredentialScope scope{.name = "api"};
  std::string to = "api.test:443";
  std::string method = "GET";
  Transport transport = Transport::tls;
  std::string value = "REAL/1";
};

TEST_CASE_METHOD(Sending, "the placeholder is replaced whatever scheme surrounds it") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {stand_in, "REAL/1"},
      {"Bearer " + stand_in, "Bearer REAL/1"},
      {"token " + stand_in, "token REAL/1"},
      {"Token token=\"" + stand_in + '"', "Token token=\"REAL/1\""},
      {basic("x-access-token:" + stand_in), basic("x-access-token:REAL/1")},
      {basic(stand_in + ":"), basic("REAL/1:")},
      {basic(stand_in + ":x-oauth-basic"), basic("REAL/1:x-oauth-basic")},
  };
  for (const auto& [sent, received] : cases) {
    CHECK(send({{"authorization", sent}}) == "/|authorization: " + received);
  }
}

TEST_CASE_METHOD(Sending, "outside its slot the placeholder is plain text") {
  CHECK(send({{"User-Agent", stand_in}}) == "/|User-Agent: " + stand_in);
  CHECK(send({{"X-Api-Key", stand_in}}) == "/|X-Api-Key: " + stand_in);
  CHECK(send({}, "/" + stand_in + "?q=" + stand_in) == "/" + stand_in + "?q=" + stand_in);
  to = "other.test:443";
  CHECK(send({{"User-Agent", stand_in}}) == "/|User-Agent: " + stand_in);
}

TEST_CASE_METHOD(Sending, "a query or cookie slot leaves its neighbours as they were") {
  scope.header = "Cookie";
  CHECK(send({{"Cookie", "a=1; sid=" + stand_in + "; b=2"}}) == "/|Cookie: a=1; sid=REAL/1; b=2");
  scope.query = "key";
  CHECK(send({}, "/p?z=%2b&key=" + stand_in + "&a") == "/p?z=%2b&key=REAL%2F1&a");
  CHECK(!send({}, "/p?next=x;key=" + stand_in).contains("REAL"));
}

TEST_CASE_METHOD(Sending, "a placeholder offered where its credential may not go is misuse") {
  SECTION("another host") {
    to = "other.test:443";
  }
  SECTION("another port") {
    to = "api.test:8443";
  }
  SECTION("another method") {
    scope.hosts[0].methods = {"POST"};
  }
  SECTION("another path") {
    scope.hosts[0].paths = {"/v1/**"};
  }
  SECTION("TRACE") {
    method = "TRACE";
  }
  SECTION("without TLS") {
    transport = Transport::plain;
  }
  CHECK(send({{"Authorization", "Bearer " + stand_in}}) == "credential_misuse");
  CHECK(send({{"Authorization", basic("u:" + stand_in)}}) == "credential_misuse");
  scope.always = "Bearer {}";
  CHECK(send({}) == "/");
}

TEST_CASE_METHOD(Sending, "plaintext is an opt-in") {
  transport = Transport::plain;
  scope.plaintext = true;
  CHECK(send({{"Authorization", stand_in}}) == "/|Authorization: REAL/1");
}

TEST_CASE_METHOD(Sending, "somebody else's key is foreign on a credential's hosts alone") {
  scope.foreign_names = {"X-Tenant-Key"};
  const std::vector<std::pair<std::vector<Field>, std::string>> cases{
      {{{"Authorization", "Bearer " + their_key}}, "/"},
      {{{"Authorization", "Bearer " + stand_in}, {"Authorization", their_key}}, "/"},
      {{{"Authorization", "Bearer " + their_key + " " + stand_in}}, "/"},
      {{{"Authorization", basic(their_key + ":" + stand_in)}}, "/"},
      {{{"Authorization", basic(stand_in + ":" + their_key)}}, "/"},
      {{{"X_API_KEY", their_key}}, "/"},
      {{{"x-tenant-key", their_key}}, "/"},
      {{{"Cookie", "a=1; __Host-session=" + their_key}}, "/"},
      {{}, "/?%6bey=" + their_key},
      {{}, "/?a=1;access_token=" + their_key},
      {{}, "/?api_key[]=" + their_key},
  };
  for (const auto& [fields, target] : cases) {
    CAPTURE(target, fields.size());
    to = "api.test:443";
    scope.allow_foreign = false;
    CHECK(send(fields, target) == "foreign_credential");
    scope.allow_foreign = true;
    CHECK(send(fields, target).starts_with(target));
    scope.allow_foreign = false;
    to = "other.test:443";
    CHECK(send(fields, target) != "foreign_credential");
  }
}

TEST_CASE_METHOD(Sending, "`always` fills an empty slot, and never a taken one") {
  scope.always = "Bearer {}";
  CHECK(send({}) == "/|Authorization: Bearer REAL/1");
  CHECK(send({{"Authorization", "Bearer"}}) == "/|Authorization: Bearer REAL/1");
  CHECK(send({{"Authorization", "token " + stand_in}}) == "/|Authorization: token REAL/1");
  scope.allow_foreign = true;
  CHECK(send({{"Authorization", their_key}}) == "/|Authorization: " + their_key);
  scope.query = "key";
  scope.always = "{}";
  CHECK(send({}, "/p?key=&a=1") == "/p?a=1&key=REAL%2F1");
}

TEST_CASE_METHOD(Sending, "a value that would change how the request is read is not added") {
  const auto [real, sent] = GENERATE(table<std::string, std::string>({
      {"REAL\r\nX: 1", stand_in},
      {"REAL ", stand_in},
      {"REAL\"", "Token token=\"" + stand_in + '"'},
      {"REAL:1", basic(stand_in + ":")},
  }));
  value = real;
  CHECK(send({{"Authorization", sent}}) == "credential_unavailable");
}

TEST_CASE_METHOD(Sending, "what stands beside a placeholder in Basic must not be a key") {
  const auto login = [this](const std::string& pair) {
    return send({{"Authorization", basic(pair)}});
  };
  CHECK(login("somebody.with.a.long.name@example.test:" + stand_in) ==
        "/|Authorization: " + basic("somebody.with.a.long.name@example.test:REAL/1"));
  CHECK(login(stand_in + ":api_token") == "/|Authorization: " + basic("REAL/1:api_token"));
  CHECK(login(stand_in + ":" + stand_in) == "/|Authorization: " + basic("REAL/1:REAL/1"));
  CHECK(login(stand_in) == "/|Authorization: " + basic("REAL/1"));
  CHECK(login(":") == "/|Authorization: " + basic(":"));
  CHECK(login(":" + their_key) == "foreign_credential");
  CHECK(login(std::string(200, 'a') + ":" + stand_in) == "foreign_credential");
  for (const std::string scheme : {"Basic", "token"}) {
    CHECK(send({{"Authorization", scheme}}) == "/|Authorization: " + scheme);
  }
}

TEST_CASE_METHOD(Sending, "a key is foreign under any name that a server could take for one") {
  CHECK(send({{"Cookie", "__Secure-api_key=" + their_key}}) == "foreign_credential");
  CHECK(send({}, "/?api_key%00x=" + their_key) == "foreign_credential");
  CHECK(send({}, "/?api_keyboard=" + their_key) == "/?api_keyboard=" + their_key);
}

TEST_CASE_METHOD(Sending,
                 "a credential stays out of TRACK, and out of a slot that it would break") {
  const std::vector<Field> bearer{{"Authorization", stand_in}};
  method = "TRACK";
  CHECK(send(bearer) == "credential_misuse");
  method = "GET";
  value = "REAL\x7f";
  CHECK(send(bearer) == "credential_unavailable");
  scope.header = "Cookie";
  value = "REAL;other=1";
  CHECK(send({{"Cookie", "id=" + stand_in}}) == "credential_unavailable");
  value = "REAL";
  CHECK(send({{"Cookie", "a=" + stand_in + "; b=" + stand_in}}) == "/|Cookie: a=REAL; b=REAL");
}

TEST_CASE_METHOD(Sending, "of two credentials that `always` fill one slot, the first does") {
  scope.always = "{}";
  const auto chosen_beside = [this](const CredentialScope& other) {
    const std::vector<SessionCredential> both{{scope, stand_in}, {other, stand_in + "2"}};
    return check_credentials(both, *Destination::parse(to), transport,
                             {.method = "GET", .target = "/"})
        ->size();
  };
  CredentialScope other = scope;
  CHECK(chosen_beside(other) == 1);
  other.header = "X-Key";
  CHECK(chosen_beside(other) == 2);
  other.query = "key";
  CHECK(chosen_beside(other) == 2);
  scope.query = "key";
  CHECK(chosen_beside(other) == 1);
  other.query.reset();
  CHECK(chosen_beside(other) == 2);

  CHECK(send({}, "/a") == "/a?key=REAL%2F1");
  CHECK(send({}, "/a?") == "/a?key=REAL%2F1");
  CHECK(send({}, "*") == "*");
}

TEST_CASE_METHOD(Sending, "AWS signs only a request that has one reading") {
  scope.aws = AwsScope{{"sts"}, {"r"}};
  const auto signed_by = [](const std::string& key, const std::vector<Field>& more = {}) {
    RequestHead request{.method = "POST", .authority = "api.test", .target = "/"};
    request.fields.add("Authorization",
                       "AWS4-HMAC-SHA256 Credential=" + key +
                           "/1/r/sts/aws4_request, SignedHeaders=host, Signature=1");
    for (const auto& field : more) request.fields.add(field.name, field.value);
    return request;
  };
  const auto signable = [&](const RequestHead& request) {
    return check_aws_request({scope, stand_in}, request).has_value();
  };
  const Field hash{"X-Amz-Content-SHA256", std::string(64, 'a')};
  CHECK(signable(signed_by(stand_in, {hash})));
  CHECK_FALSE(signable(signed_by("other")));
  CHECK_FALSE(signable(signed_by(stand_in, {{"Authorization", "other"}})));
  CHECK_FALSE(signable(signed_by(stand_in, {hash, hash})));
  CHECK_FALSE(signable(signed_by(stand_in, {{hash.name, std::string(64, 'A')}})));
  CHECK_FALSE(signable(signed_by(stand_in, {{hash.name, std::string(64, 'g')}})));

  auto request = signed_by(stand_in, {hash});
  const auto passes_at = [&](const char* target) {
    request.target = target;
    return check_aws_body(scope, request, "").has_value();
  };
  CHECK_FALSE(passes_at("/other"));
  CHECK_FALSE(passes_at("/?Action=AssumeRole"));
  CHECK(passes_at("/?Action=GetCallerIdentity"));
  CHECK_FALSE(check_aws_body(scope, signed_by(stand_in, {{"X-Amz-Target", "a"}}), "").has_value());

  // The body that was judged is the one that is signed, whatever hash the client gave.
  REQUIRE(sign_aws_request(scope, Secret("ID:SECRET"), request, "", {}).has_value());
  CHECK(request.fields.find(hash.name)->starts_with("e3b0c442"));
  CHECK(sign_aws_request(scope, Secret("one"), request, "", {}).error().reason ==
        Reason::credential_unavailable);
  CHECK(aws_secrets_in(Secret("one")).front().equals("one"));
  request.fields.erase("Authorization");
  CHECK_FALSE(aws_signing_needs_body(request));
  CHECK(sign_aws_request(scope, Secret("ID:SECRET"), request, "", {}).error().reason ==
        Reason::credential_misuse);
}

TEST_CASE_METHOD(Sending, "only a word or a user's name may stand before a placeholder") {
  const auto passes = [this](const std::string& text) {
    return send({{"Authorization", text}}).starts_with("/|");
  };
  CHECK(passes("my_own-scheme " + stand_in));
  CHECK_FALSE(passes("a+b " + stand_in));
  CHECK(passes(basic("somebody.with-a.long.name:" + stand_in)));
  CHECK_FALSE(passes(basic("somebody~with~a~long~name:" + stand_in)));
  scope.header = "Cookie";
  CHECK(send({{"Cookie", "id=" + stand_in + their_key}}) == "foreign_credential");
}

TEST_CASE_METHOD(Sending, "a cookie's prefix is ignored only where browsers know it") {
  CHECK(could_mean("__Host-id", "__Host-id"));
  CHECK_FALSE(could_mean("__Other-session", "session"));
  CHECK(send({}, "/?=" + their_key) == "/?=" + their_key);
}

TEST_CASE_METHOD(Sending, "nothing is filled with no value, or with no placeholder to replace") {
  RequestHead request{.method = "GET", .target = "/"};
  CHECK(fill_slot({scope, stand_in}, Secret("REAL"), request).error().detail.contains("its slot"));
  CHECK(fill_slot({scope, stand_in}, Secret(""), request).error().detail.contains("is empty"));
  CHECK(request.fields.empty());
  CHECK(CredentialText("other").replace(stand_in, "REAL") == "other");
}

TEST_CASE_METHOD(Sending, "a signature that is made anew may name further placeholders") {
  const std::string second = "postern_placeholder_second";
  CredentialScope signing = scope;
  signing.aws = AwsScope{{"s3"}, {"r"}};
  RequestHead request{.method = "GET", .target = "/"};
  request.fields.add("Authorization",
                     "AWS4-HMAC-SHA256 Credential=" + stand_in +
                         "/1/r/s3/aws4_request, SignedHeaders=host, Signature=" + second);
  request.fields.add("X-Amz-Security-Token", stand_in);
  const std::vector<SessionCredential> both{{signing, stand_in}, {scope, second}};
  const auto chosen = check_credentials(both, *Destination::parse(to), transport, request).value();
  REQUIRE(chosen.size() == 2);
  CHECK(chosen.back()->scope.aws.has_value());
}

}  // namespace
}  // namespace postern

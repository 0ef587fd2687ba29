// The sources that talk to an issuer, when that fails or says something unusual. The black-box
// tests run them against real ones.
#include "broker/minting.hpp"
#include "broker/x509.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;
using IssuerReplies = std::deque<ScriptedIssuer::Reply>;

const ScriptedIssuer::Reply hang_up;

std::string new_private_key() {
  return std::string(x509::private_pem(*x509::make_p256_key()).reveal());
}

struct Vault : Minting {
  static ScriptedIssuer::Reply login(int seconds) {
    return {200, fmt::format(R"({{"auth":{{"client_token":"t","lease_duration":{}}}}})", seconds)};
  }
  static ScriptedIssuer::Reply lease(bool renewable) {
    return {200, fmt::format(R"({{"lease_id":"l","lease_duration":60,"renewable":{},)"
                             R"("data":{{"key":"value"}}}})",
                             renewable)};
  }
  std::string renew(IssuerReplies replies) {
    issuer.replies = std::move(replies);
    return error_of(loop.run(fetched.value().renew(mint)));
  }

  SourceSettings vault{.type = "vault",
                       .values = {{"url", issuer.url()},
                                  {"role_id", "role"},
                                  {"auth_mount", "robots"},
                                  {"path", "/db//creds"},
                                  {"parameters", R"({"a":1})"}},
                       .lists = {{"field", {"key"}}}};
};

TEST_CASE_METHOD(Vault, "a login to Vault that can't be ended at once is ended with the lease") {
  issuer.replies = {
      login(60), {200, R"({"data":{"key":"value","data":{"key":"inner"}}})"}, hang_up};
  CHECK(fetch(vault) == "value");
  CHECK(issuer.requests.at(0).starts_with("POST /v1/auth/robots/login"));
  CHECK(issuer.requests.at(1) == R"(POST /v1/db/creds {"a":1})");
  CHECK(revoke({500, R"({"errors":[]})"}).ends_with("answered 500"));
  CHECK(revoke({204}) == "no error");
  CHECK(issuer.requests.back().contains("revoke-self"));
}

TEST_CASE_METHOD(Vault, "a lease of Vault's counts as revoked only if it is, or will be") {
  issuer.replies = {login(60), lease(false)};
  CHECK(fetch(vault) == "value");
  CHECK_FALSE(fetched.value().renew);
  CHECK(revoke(hang_up) != "no error");
  CHECK(revoke({500}).contains("500"));
  CHECK(revoke({403}) == "no error");
}

TEST_CASE_METHOD(Vault, "a lease of Vault's is renewed only if its login is too") {
  issuer.replies = {login(60), lease(true)};
  REQUIRE(fetch(vault) == "value");
  CHECK(renew({login(60), lease(true)}) == "no error");
  for (const IssuerReplies& replies :
       {IssuerReplies{hang_up}, IssuerReplies{{403}}, IssuerReplies{{200, "{}"}},
        IssuerReplies{login(60), hang_up}, IssuerReplies{login(60), {400}},
        IssuerReplies{login(60), {200, "{}"}}}) {
    CHECK(renew(replies) != "no error");
    CHECK(issuer.replies.empty());
  }

  issuer.replies = {login(0), lease(true)};
  REQUIRE(fetch(vault) == "value");
  CHECK(renew({lease(true)}) == "no error");
}

TEST_CASE_METHOD(Minting, "a GitHub token is revoked once GitHub says so, or no longer knows it") {
  SourceSettings app{
      .type = "github_app",
      .values = {{"api_url", issuer.url()}, {"app_id", "1"}, {"installation_id", "2"}},
      .secrets = {{"private_key", given_value(new_private_key())}}};
  CHECK(fetch(app).starts_with("127.0.0.1"));
  issuer.replies = {{201, R"({"token":"t","expires_at":"2100-01-01T00:00:00Z"})"}};
  CHECK(fetch(app) == "t");
  CHECK(fetched.value().scope == "all permissions on all repositories");
  CHECK(revoke(hang_up) != "no error");
  CHECK(revoke({500}).contains("500"));
  CHECK(revoke({401}) == "no error");

  app.lists["repositories"] = {"a?b/c"};
  CHECK(fetch(app).contains("OWNER/NAME"));
}

struct Oauth : Minting {
  SourceSettings oauth{.type = "oauth2",
                       .values = {{"token_url", issuer.url()}, {"client_id", "me"}},
                       .secrets = {{"client_secret", given_value("hush")}}};
};

TEST_CASE_METHOD(Oauth, "an issuer that is out of patience says how long to wait") {
  const auto wait_after = [this](const std::string& fields) {
    issuer.replies = {{403, R"({"error":"slow\rdown"})", fields}};
    CHECK(fetch(oauth).ends_with("403: slow down"));
    return mint.retry_after.value_or(-1ms);
  };
  CHECK(wait_after("") == -1ms);
  CHECK(wait_after("Retry-After: -5\r\n") == 0ms);
  CHECK(wait_after("Retry-After: 9999\r\n") == 1h);
  CHECK(wait_after("X-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 4102444800\r\n") == 1h);
  CHECK_FALSE(expiry_at("2100-01-01T00:00:00Z and more").has_value());
}

TEST_CASE_METHOD(Oauth, "a token may come in a form, and its type be a whole URN") {
  oauth.values["requested_token_type"] = "urn:own";
  issuer.replies = {
      {200, "flag&access_token=t", "Content-Type: application/x-www-form-urlencoded\r\n"}};
  CHECK(fetch(oauth) == "t");
  CHECK(issuer.requests.at(0).contains("requested_token_type=urn%3Aown"));
}

TEST_CASE_METHOD(Oauth, "an input that fails is named, and the issuer hears nothing") {
  std::string key;
  SECTION("assertion") {
    oauth.values["grant"] = "jwt_bearer";
    key = "assertion";
  }
  SECTION("refresh_token") {
    oauth.values["grant"] = key = "refresh_token";
  }
  SECTION("client_id") {
    oauth.values.erase(key = "client_id");
  }
  SECTION("client_assertion") {
    oauth.values["grant"] = "jwt_bearer";
    oauth.secrets = {{"assertion", given_value("proof")}};
    key = "client_assertion";
  }
  oauth.secrets[key] = unset;
  const auto expected = fmt::format("`{}`: the variable POSTERN_TEST_UNSET is not set", key);
  CHECK(error_of(make_source(oauth, context).value()->check()).starts_with(expected));
  CHECK(fetch(oauth).starts_with(expected));
  CHECK(issuer.requests.empty());
}

TEST_CASE_METHOD(Oauth,
                 "a refresh token that can't be saved is kept, and none is spent meanwhile") {
  oauth.values["grant"] = "refresh_token";
  oauth.secrets["refresh_token"] = given_value("first");
  std::filesystem::path file;
  const auto block_the_file = [&] {
    for (const auto& entry :
         std::filesystem::directory_iterator(scratch / "state/refresh-tokens")) {
      if (entry.path().extension() == ".json") file = entry.path();
    }
    remove(file);
    create_directory(file);
  };
  issuer.replies = {{200, R"({"access_token":"a","refresh_token":"second"})", "", block_the_file},
                    {200, R"({"access_token":"b"})"}};
  CHECK(fetch(oauth).contains("cannot save the refresh token"));
  CHECK(fetch(oauth).contains("cannot save the refresh token"));
  remove(file);
  CHECK(fetch(oauth) == "b");
  CHECK(issuer.requests.at(1).contains("refresh_token=second"));

  remove(file);
  create_symlink(file, file);
  CHECK(fetch(oauth).contains(file.native()));
  CHECK(issuer.requests.size() == 2);
}

struct Sts : Minting {
  std::string fetch_given(std::string_view credentials) {
    issuer.replies = {
        {200, fmt::format("<AssumeRoleResponse><AssumeRoleResult><Credentials>{}</Credentials>"
                          "</AssumeRoleResult></AssumeRoleResponse>",
                          credentials)}};
    return fetch(sts);
  }

  SourceSettings sts{.type = "aws_sts",
                     .values = {{"role_arn", "role"}, {"sts_url", issuer.url()}},
                     .secrets = {{"keys", given_value("ID:SECRET")}}};
};

TEST_CASE_METHOD(Sts, "keys from STS are taken only whole") {
  const std::string keys = "<AccessKeyId>I</AccessKeyId><SecretAccessKey>S</SecretAccessKey>";
  const std::string token = "<SessionToken>T</SessionToken>";
  const std::string expiry = "<Expiration>2100-01-01T00:00:00Z</Expiration>";
  for (const auto& part : {keys + token, keys + expiry, token + expiry}) {
    CHECK(fetch_given(part).contains("no usable `Credentials`"));
  }
  lessee = {"i d", "x"};
  CHECK(fetch_given(keys + token + expiry) == "I:S:T");
  CHECK(issuer.requests.back().contains("RoleSessionName=x-i-d&"));
  CHECK(fetched.value().scope == "role");
  sts.lists["policy_arns"] = {"policy"};
  CHECK(fetch_given(keys + token + expiry) == "I:S:T");
  CHECK(fetched.value().scope == "role under a session policy");

  for (const auto& region : {std::string("US-east-1"), std::string(64, 'a')}) {
    sts.values["region"] = region;
    CHECK(fetch(sts).contains("`region` must be"));
  }
}

// Each name is fixed to loopback, which this client refuses before it connects.
TEST_CASE_METHOD(Sts,
                 "an issuer's own endpoint is the default, and one without TLS needs asking for") {
  NetworkSettings network;
  for (const auto* name : {"sts.cn-north-1.amazonaws.com.cn", "oauth2.googleapis.com", "a.test"}) {
    network.hosts[name] = {*IpAddress::parse("127.0.0.1")};
  }
  network.dns = {{*IpAddress::parse("127.0.0.1"), 9}};
  context.http = std::make_shared<HttpClient>(network, std::vector<std::string>{scratch / "roots"},
                                              HttpClient::Reach::public_addresses);
  sts.values = {{"role_arn", "role"}, {"region", "cn-north-1"}};
  CHECK(fetch(sts).starts_with("sts.cn-north-1.amazonaws.com.cn: "));

  SourceSettings google{.type = "google", .lists = {{"scopes", {"read"}}}};
  const auto fetch_from = [&](std::string_view token_uri) {
    google.secrets["key"] = given_value(write_json(json::object{
        {"client_email", "me"}, {"private_key", new_private_key()}, {"token_uri", token_uri}}));
    return fetch(google);
  };
  CHECK(fetch_from("").starts_with("oauth2.googleapis.com: "));
  CHECK(fetch_from(issuer.url()).starts_with("127.0.0.1:"));
  CHECK(fetch_from("nonsense").contains("not an https URL"));
  CHECK(fetch_from("http://a.test/").contains("not an https URL"));
  google.values["plaintext"] = "true";
  CHECK(fetch_from("http://a.test/").starts_with("a.test: "));
  CHECK(issuer.requests.empty());
}

}  // namespace
}  // namespace postern

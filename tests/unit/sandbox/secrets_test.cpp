#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/encoding.hpp"
#include "sandbox-glue/secrets/placeholder.hpp"
#include "sandbox-glue/secrets/project.hpp"
#include "scratch.hpp"

namespace postern::view {
namespace {

const Secret test_key("0123456789abcdef0123456789abcdef");
const std::string made_up = "q7Zr2Lm9Xw4Tb8Nc3Vd6Hk1Jf5Gs0PyA";

// Each `@@` of the text is a secret, and nothing else is.
void check_covers(std::string_view name, std::string_view pattern,
                  const std::string& value = made_up) {
  INFO(name << ": " << pattern);
  const auto format = secret_format_of(name).value();
  const auto real = replace_all(pattern, "@@", value);
  const auto covered = cover_text(test_key, format, real).value_or(real);
  CHECK(covered == replace_all(pattern, "@@", placeholder_for(test_key, value)));
  CHECK_FALSE(cover_text(test_key, format, covered));
  CHECK(restore_text(test_key, format, real, covered + "\n").value_or("") == real + "\n");
}

std::vector<std::string> hosts_in(std::string_view name, std::string_view pattern) {
  std::vector<std::string> hosts;
  const auto text = replace_all(pattern, "@@", made_up);
  for (const auto& secret : find_secrets(secret_format_of(name).value(), text)) {
    hosts.push_back(secret.host);
  }
  return hosts;
}

// With `@@` for the real value and `%%` for its placeholder.
std::string restored(std::string_view name, std::string_view real, std::string_view edited) {
  const auto stand_in = placeholder_for(test_key, made_up);
  const auto text =
      restore_text(test_key, secret_format_of(name).value(), replace_all(real, "@@", made_up),
                   replace_all(edited, "%%", stand_in));
  return text ? replace_all(replace_all(*text, made_up, "@@"), stand_in, "%%") : "refused";
}

using TestKey = CPtr<EVP_PKEY, EVP_PKEY_free>;
using TestBio = CPtr<BIO, BIO_free_all>;

std::string pem_of(const TestKey& key, bool traditional) {
  const TestBio out(BIO_new(BIO_s_mem()));
  (traditional ? PEM_write_bio_PrivateKey_traditional : PEM_write_bio_PrivateKey)(
      out.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  char* data = nullptr;
  const auto size = BIO_get_mem_data(out.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

TEST_CASE("files that hold secrets are known by name") {
  for (const auto* name :
       {".env", ".env.local", "prod.env", ".env~", "#.env#", ".env.swp", ".env.bak", ".envrc",
        ".env-staging", ".npmrc~", ".credentials.json", "auth.json", "id_ed25519", "server.key",
        "serviceAccountKey.json", "shop-0123456789ab.json", ".git-credentials", ".dev.vars"}) {
    INFO(name);
    CHECK(may_hold_secrets(name));
  }
  for (const auto* name : {".env.example", "env.js", "vite.env.d.ts", "environment", "package.json",
                           "id_rsa.pub", ".environment", "main.cpp", "", "~", "##"}) {
    INFO(name);
    CHECK_FALSE(may_hold_secrets(name));
  }
}

TEST_CASE("dotenv files are read as people write them") {
  for (const auto* pattern :
       {"API_KEY=@@",
        "export API_KEY=@@\n",
        "API_KEY = \"@@\" # live\r\nPORT=3000\r\n",
        "\357\273\277API_KEY='@@'\n",
        "\tAPI_KEY=`@@`\n",
        "API_KEY: @@\n",
        "# API_KEY=@@\n",
        "#API_KEY=@@\rB_TOKEN=@@\r",
        "API_KEY=@@   # why\n",
        "A=1 # was API_KEY=@@\n",
        "export A=1 B_SECRET=@@; export C_TOKEN=@@\n",
        "NAME=\"Bob\nJWT_SECRET=\"@@\"\n",
        "TEXT=\"one\ntwo\"\nstripeSecretKey=@@\n",
        "AUTH_HEADER=\"Bearer @@\"\n",
        "CACHE_KEY=@@\n",
        "DATABASE_URL=postgres://app:@@@db.example.com:5432/shop?sslmode=require\n",
        "REDIS=redis://:@@@cache.example.com\n",
        "FEED=https://example.com/a?page=1&api_key=@@\n",
        "DB=\"Server=db.example.com;User=sa;Password=@@;\"\n",
        "GITHUB_TOKEN_CI=@@\n",
        "SITE_API_KEY=@@\n",
        "DB_DSN=me:@@@tcp(db.example.com:3306)/shop\n",
        "PG=\"host=db.example.com password=@@\"\n",
        "# the old token: @@\n",
        "SLACK_WEBHOOK_URL=https://hooks.example.com/services/T1/B1/@@\n",
        "DB_HOST=db.example.com\nDB_PASSWORD=@@\n"}) {
    check_covers(".env", pattern);
  }
  check_covers(".env", "WHATEVER=@@\n# the old one was @@.\n", "ghp_" + made_up);
  check_covers(".env", "DB_PASSWORD=@@\n", "hunter2");
  check_covers(".env", "DB_PASSWORD=@@\n", "pa$$w0rd with spaces");
  check_covers(".env", "DB_PASSWORD=@@\n", "пароль");
  check_covers(".env", "APP_SECRET=\"@@\"\n", "line one\nline two");
  check_covers(".env", "AWS_ACCESS_KEY_ID=@@\n", "AKIAQ7ZR2LM5XW4TB6NC");
}

TEST_CASE("what is no secret stays") {
  for (const auto* text :
       {"PORT=3000\nAPI_KEY=\nTOKEN=\"\"\nSECRET= # none\n", "MAX_TOKENS=4096\nTOKEN_TTL=15m\n",
        "API_KEY=your-api-key-here\nB_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx\nSECRET=changeme\n",
        "API_KEY=<paste it>\nPASSWORD=postgres\nUSE_TOKEN=true\n",
        "API_KEY=${OTHER}\nB_TOKEN=$OTHER\nC_TOKEN=\"$(pass show c)\"\nD_TOKEN=op://vault/item\n",
        "PRIVATE_KEY=./keys/a.pem\nPWD=/home/me\nTOKEN_URL=https://example.com/oauth/token\n",
        "DATABASE_URL=postgres://app:s3cr3t9@localhost:5432/db\nPOSTGRES_PASSWORD=s3cr3t9\n",
        "DB_HOST=127.0.0.1\nDB_PASSWORD=s3cr3t9\n", "CACHE_KEY=users-by-name-v2\n",
        "# Get your token: see the dashboard\n# password: optional\n",
        "echo \"No token: set one\"\nexport A_TOKEN=`pass show a`\n",
        "SENTRY_DSN=https://q7Zr2Lm9Xw4Tb8Nc3Vd6Hk1J@o1.example.com/1\n",
        "NEXT_PUBLIC_MAPS_KEY=AIzaq7Zr2Lm9Xw4Tb8Nc3Vd6Hk1Jf5Gs0PyA\n",
        "CLIENT_ID=q7Zr2Lm9Xw4Tb8Nc3Vd6Hk1Jf5Gs0PyA\nREGION=re_enter_the_region\n",
        "API_KEY=sk-postern_placeholder_0123456789abcdefghjkmnpqrstvwxyz\n"}) {
    check_covers(".env", text);
  }
  check_covers("auth.json", R"({"password": "Passwort", "token": "Enter the 6 digits of it"})");
  check_covers(".gitconfig",
               "[user]\n\tsigningkey = ABCD1234\n[remote \"o\"]\nurl = git@a.test:b\n");
}

TEST_CASE("other formats, and the hosts that they name") {
  const std::vector<std::tuple<const char*, const char*, const char*>> cases{
      {".npmrc", "@a:registry=https://npm.a.test/\n//npm.a.test:8443/x/:_authToken=@@\n",
       "npm.a.test:8443"},
      {".npmrc", "registry=https://npm.a.test/\n_authToken=@@\n", ""},
      {".pypirc", "[own]\nusername = __token__\npassword: @@\nrepository = https://a.test/up\n",
       "a.test"},
      {".netrc", "machine a.test\n  login password\n  password @@\n", "a.test"},
      {".netrc", "machine a.test login me\ndefault login me password \"@@\"\n", ""},
      {".git-credentials", "https://me:@@@a.test\n", "a.test"},
      {".gitconfig", "[remote \"origin\"]\n\turl = https://@@@a.test/r.git\n", "a.test"},
      {".gitconfig", "[url \"https://@@:x-oauth-basic@a.test/\"]\n\tinsteadOf = a:\n", "a.test"},
      {".gitconfig", "[http \"https://a.test/\"]\n\textraHeader = Authorization: Bearer @@\n",
       "a.test"},
      {".credentials.json",
       R"({"claudeAiOauth":{"refreshToken":"@@","expiresAt":1,"scopes":["a"]}})", ""},
      {".pgpass", "db.a.test:5432:*:me:@@\nlocalhost:*:*:me:s3cr3t9\n", ""},
      {"master.key", "@@\n", ""}};
  for (const auto& [name, pattern, host] : cases) {
    check_covers(name, pattern);
    CHECK(hosts_in(name, pattern) == std::vector<std::string>{host});
  }
}

TEST_CASE("an encoded secret gets the same placeholder, encoded") {
  const auto stand_in = placeholder_for(test_key, made_up);
  const auto header = [](const std::string& token) {
    return "[http]\n\textraheader = AUTHORIZATION: basic " + to_base64("me:" + token) + "\n";
  };
  CHECK(cover_text(test_key, SecretFormat::git_config, header(made_up)) == header(stand_in));
  CHECK(cover_text(test_key, SecretFormat::npmrc, "_password=" + to_base64(made_up)) ==
        "_password=" + to_base64(stand_in));
  CHECK(cover_text(test_key, SecretFormat::text, "https://me:p%40ss9word@a.test") ==
        "https://me:" + placeholder_for(test_key, "p@ss9word") + "@a.test");
  const auto wide = [](const std::string& text) {
    return "\xff\xfe" + FoundSecret{.is_utf16 = true}.written(text);
  };
  CHECK(cover_text(test_key, SecretFormat::dotenv, wide("API_KEY=" + made_up + "\r\n")) ==
        wide("API_KEY=" + stand_in + "\r\n"));
}

TEST_CASE("a placeholder keeps the value's shape") {
  const auto of = [](const std::string& value) {
    auto text = placeholder_for(test_key, value);
    CHECK(text.size() == value.size());
    CHECK(is_placeholder(test_key, text));
    CHECK_FALSE(is_placeholder(test_key, value));
    CHECK_FALSE(is_placeholder(Secret("another"), text));
    return text;
  };
  CHECK(of("sk-ant-api03-" + made_up).starts_with("sk-ant-api03-"));
  CHECK(of("00ff17aa93c4e5d6b7a8091a2b3c4d5e").find_first_not_of("0123456789abcdef") ==
        std::string::npos);
  CHECK(split(of("3f2b8c1a-9d4e-4f6a-b7c8-0a1b2c3d4e5f"), '-').size() == 5);
  const auto padded = of(to_base64(made_up));
  CHECK(to_base64(from_base64(padded).value()) == padded);
  CHECK(of("eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ." + made_up)
            .starts_with("eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ."));
  CHECK(placeholder_for(test_key, "Hunter2").size() == 12);
}

TEST_CASE("a private key is replaced by one that works") {
  const TestKey keys[] = {TestKey(EVP_RSA_gen(1024)),
                          TestKey(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-384")),
                          TestKey(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"))};
  for (const TestKey& key : keys) {
    for (const bool traditional : {false, &key != &keys[2]}) {
      const auto real = pem_of(key, traditional);
      const auto covered = cover_text(test_key, SecretFormat::text, real).value();
      const TestBio in(BIO_new_mem_buf(covered.data(), static_cast<int>(covered.size())));
      const TestKey read(PEM_read_bio_PrivateKey(in.get(), nullptr, nullptr, nullptr));
      REQUIRE(read);
      const CPtr<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(EVP_PKEY_CTX_new(read.get(), nullptr));
      CHECK(EVP_PKEY_check(context.get()) == 1);
      CHECK(EVP_PKEY_get_base_id(read.get()) == EVP_PKEY_get_base_id(key.get()));
      CHECK(EVP_PKEY_eq(read.get(), key.get()) != 1);
      CHECK_FALSE(cover_text(test_key, SecretFormat::text, covered));

      const auto in_env = [](const std::string& pem) {
        return "A=\"" + pem + "\"\nB_KEY=\"" + replace_all(pem, "\n", "\\n") + "\"\n";
      };
      if (&key == &keys[0] || !traditional) {
        CHECK(cover_text(test_key, SecretFormat::dotenv, in_env(real)) == in_env(covered));
      }
      CHECK(restore_text(test_key, SecretFormat::dotenv, in_env(real), in_env(covered) + "C=1\n")
                .value_or("") == in_env(real) + "C=1\n");
    }
  }
  check_covers("id_ed25519",
               "-----BEGIN OPENSSH PRIVATE KEY-----\n@@\n-----END OPENSSH PRIVATE KEY-----\n");
  check_covers("ca.pem",
               "-----BEGIN CERTIFICATE-----\n" + made_up + "\n-----END CERTIFICATE-----\n");
}

TEST_CASE("a real value goes back only where it was") {
  CHECK(restored(".env", "A_KEY=@@\n", "PORT=1\nexport A_KEY=%%\n") == "PORT=1\nexport A_KEY=@@\n");
  CHECK(restored(".env", "A_KEY=@@\n", "A_KEY=%%\nNEXT_PUBLIC_X=%%\nB_KEY=%%\n") ==
        "A_KEY=@@\nNEXT_PUBLIC_X=%%\nB_KEY=%%\n");
  CHECK(restored(".env", "A_KEY=@@\nB=1\n", "B=1\n") == "B=1\n");
  CHECK(restored(".env", "A_KEY=@@\n", "A_KEY=new\n") == "A_KEY=new\n");
  for (const auto* edited : {"NEXT_PUBLIC_X=%%\n", "A_KEY=%%\nX=${A_KEY}\n", "X=\"\nA_KEY=%%\n\"\n",
                             "X=\"a\\\\\"\nA_KEY=%%\n", "A_KEY=https://evil.test/%%\n"}) {
    INFO(edited);
    CHECK(restored(".env", "A_KEY=@@\n", edited) == "refused");
  }
  CHECK(restored(".env", "U=pg://me:@@@a.test/db\n", "U=pg://me:%%@evil.test/db\n") == "refused");
  CHECK(restored(".env", "DB_HOST=a.test\nDB_PASSWORD=@@\n",
                 "DB_HOST=localhost\nDB_PASSWORD=%%\n") == "refused");
  CHECK(restored(".npmrc", "//a.test/:_authToken=@@\n", "//evil.test/:_authToken=%%\n") ==
        "refused");
  CHECK(restored(".npmrc", "_authToken=@@\n", "registry=https://evil.test\n_authToken=%%\n") ==
        "refused");
  CHECK(restored(".netrc", "machine a.test password @@\n", "machine evil.test password %%\n") ==
        "refused");
  CHECK(restored(".pypirc", "[pypi]\npassword=@@\n",
                 "[pypi]\npassword=%%\nrepository=https://evil.test\n") == "refused");
  const std::string wordy = "abcdefgh-Ijklmnop-1";
  CHECK(error_of(restore_text(test_key, SecretFormat::dotenv, "PASSWORD=" + wordy,
                              "# see PASSWORD=" + placeholder_for(test_key, wordy)))
            .contains("no longer be known"));
  // The key was changed outside meanwhile.
  CHECK(restored(".env", "A_KEY=@@0\n", "A_KEY=%%\nB=1\n") == "refused");
}

TEST_CASE("a project keeps its placeholders, and its doubts") {
  const Scratch scratch;
  const auto open = [&](const char* project, std::vector<std::string> reveal = {}) {
    return ProjectSecrets::open(scratch / "state", scratch / project, std::move(reveal)).value();
  };
  const Path place = scratch / "a/.env";
  const std::string mine = "A_KEY=" + made_up + "\n";
  const std::string planted = mine + "OPENAI_API_KEY=" + made_up + "\n";
  auto first = open("a");
  const auto covered = first.cover(place, mine, Author::user);
  CHECK(first.summary().starts_with("placeholders replace the secrets in .env (A_KEY);"));
  CHECK(open("a").cover(place, mine, Author::user) == covered);
  CHECK(open("b").cover(place, mine, Author::user) != covered);

  first.cover(place, planted, Author::unknown);
  auto later = open("a");
  later.cover(place, planted, Author::user);
  for (const auto* run : {&first, &later}) {
    CHECK(run->files().at(place).secrets.at(0).vouched);
    CHECK_FALSE(run->files().at(place).secrets.at(1).vouched);
  }

  for (const auto* entry : {"A_KEY", ".env", "./.env*", "."}) {
    CHECK_FALSE(open("a", {entry}).cover(place, mine, Author::user));
  }
  CHECK(open("a", {"A_KEY"}).cover(place, planted, Author::user)->starts_with(mine));
}

TEST_CASE("a sandbox's links and directories reveal nothing more") {
  const Scratch scratch;
  const Path project = resolve(scratch / "a").path;
  const std::string text = "A_KEY=" + made_up + "\n";
  std::filesystem::create_directory(project);
  scratch.write("a/.env", text);
  std::filesystem::create_symlink(".", project / "public.d");
  std::filesystem::create_symlink(".env", project / ".env.example");
  auto secrets = ProjectSecrets::open(scratch / "state", project, {"B_KEY", "public.d"}).value();
  CHECK(secrets.cover(project / "B_KEY/.env", text, Author::user));
  CHECK(secrets.cover(project / ".env", text, Author::user));
  CHECK_FALSE(secrets.is_in_view(Secret(made_up)));
}

}  // namespace
}  // namespace postern::view

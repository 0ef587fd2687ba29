// The sources that need no issuer, and the check of every source's settings.
#include <sys/time.h>

#include "broker/minting.hpp"
#include "broker/signing_key.hpp"
#include "faults.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

SourceSettings running(std::vector<std::string> argv) {
  return {.type = "command", .lists = {{"argv", std::move(argv)}}};
}

SourceSettings own_tokens() {
  return {.type = "jwt", .values = {{"issuer", "https://a.test"}, {"audience", "b"}}};
}

SourceSettings own_tokens_signed_by(const SourceSettings& key) {
  auto settings = own_tokens();
  settings.secrets["private_key"] = key;
  return settings;
}

TEST_CASE("settings from anywhere get the checks that a config's get") {
  const auto problem = [](SourceSettings settings, const std::string& key,
                          const std::string& text) {
    settings.values[key] = text;
    const auto checked = check_source(settings);
    return checked ? "none" : checked.error().message;
  };
  const SourceSettings vault{.type = "vault",
                             .values = {{"url", "http://a.test"}, {"path", "p"}, {"role_id", "r"}},
                             .lists = {{"field", {"f"}}}};
  auto with_tls = vault;
  with_tls.values["url"] = "https://a.test";
  CHECK(problem(vault, "plaintext", "true") == "none");
  CHECK(problem(vault, "plaintext", "false").contains("without TLS"));
  CHECK(problem(with_tls, "plaintext", "false") == "none");
  CHECK(problem(with_tls, "plaintext", "maybe").contains("true or false"));
  CHECK(problem(vault, "url", "nonsense").starts_with("`url`: "));
  CHECK(problem(with_tls, "secret_id", "hush").contains("takes a source"));
  CHECK(problem(vault, "colour", "red").contains("has no key `colour`"));
  CHECK(problem(vault, "field", "f").contains("set twice"));
  CHECK(problem({"file"}, "path", "key").contains("absolute"));
  CHECK(problem(own_tokens(), "lifetime", "3601").contains("from 2s to 3600s"));
  CHECK(source_keys("none").empty());
}

TEST_CASE_METHOD(Minting, "a source calls an issuer if any of its inputs does") {
  const SourceSettings vault{.type = "vault",
                             .values = {{"url", issuer.url()}, {"path", "p"}, {"role_id", "r"}},
                             .lists = {{"field", {"f"}}}};
  CHECK(make_source(own_tokens_signed_by(vault), context).value()->calls_issuer());
  CHECK_FALSE(make_source(own_tokens_signed_by(unset), context).value()->calls_issuer());
}

TEST_CASE_METHOD(Minting, "a variable or a file that gives nothing says why") {
  ::setenv("POSTERN_TEST_EMPTY", "", 1);
  CHECK(fetch({"env", {{"name", "POSTERN_TEST_EMPTY"}}}).contains("is empty"));
  CHECK(fetch(own_tokens_signed_by({"file", {{"path", scratch.write("key", "")}}})) ==
        "`private_key`: its source gave an empty value");

  const auto field_of = [this](const std::string& text) {
    return fetch({"file", {{"path", scratch.write("key", text)}, {"pointer", "/key"}}});
  };
  CHECK(field_of(R"({"key":"value"})") == "value");
  CHECK(field_of("hush").ends_with("it is not JSON"));
  CHECK(field_of("{}").ends_with("no text at /key"));
  CHECK(field_of(R"({"key":""})").ends_with("no text at /key"));
  CHECK(field_of(std::string(2 << 20, ' ')).starts_with("cannot read"));
  CHECK(fetch({"file", {{"path", scratch / "absent"}}}).contains("No such file"));
}

TEST_CASE_METHOD(Minting, "a command's output is bounded, and needs no end of file") {
  CHECK(fetch(running({"sh", "-c", "head -c 20000 /dev/zero; exec sleep 600"})).contains("longer"));
  const auto left_running =
      parse_integer<pid_t>(fetch(running({"sh", "-c", "sleep 60 & echo $!"})));
  REQUIRE(left_running > 1);
  ::kill(left_running.value(), SIGKILL);
  CHECK(fetch(running({"postern-absent"})).contains("missing"));
  CHECK(fetch(running({"echo", R"({"AccessKeyId":"I"})"})).contains("no `value`"));

  const auto takes_a_document = make_source(own_tokens_signed_by(running({"echo", "{}"})), context);
  CHECK(loop.run(takes_a_document.value()->input(mint, "private_key")).value().equals("{}"));
}

TEST_CASE_METHOD(Minting, "a command is found without PATH, and fails without a pipe") {
  const auto source = make_source(running({"true"}), context).value();
  const auto unset_path = [] { return ::unsetenv("PATH") == 0; };
  CHECK(outcome_of(unset_path, [&] { return source->check().has_value(); }) == "done");
  const auto says_so = [&] {
    return error_of(loop.run(source->fetch(mint))).contains("cannot run");
  };
  CHECK(outcome_of(failing("pipe2", EMFILE, {with_bits(1, O_CLOEXEC)}), says_so) == "done");
}

TEST_CASE("a value is read through a signal, but not through an error") {
  CHECK(error_of(ValueReader().read_from(-1)) == "Bad file descriptor");
  static std::array<int, 2> ends{};
  const auto end_on_a_signal = [] {
    struct sigaction action{};
    action.sa_handler = [](int /*number*/) { ::close(ends[1]); };
    constexpr itimerval soon{.it_value = {0, 50'000}};
    return ::pipe(ends.data()) == 0 && ::sigaction(SIGALRM, &action, nullptr) == 0 &&
           ::setitimer(ITIMER_REAL, &soon, nullptr) == 0;
  };
  CHECK(outcome_of(end_on_a_signal, [] { return ValueReader().read_from(ends[0]) == true; }) ==
        "done");
}

TEST_CASE_METHOD(Minting, "the key for Postern's own tokens is never replaced, or used unsaved") {
  const auto key = scratch / "state/issuer/key.pem";
  const auto lock = scratch / "state/issuer/key.pem.lock";
  std::filesystem::create_directories(lock);
  CHECK(fetch(own_tokens()).contains("cannot open " + lock.native()));
  remove(lock);
  {
    const auto held = loop.run(lock_state_file(context, key));
    context.time_limit = {};
    CHECK(fetch(own_tokens()).contains("cannot lock"));
  }
  CHECK(on_a_full_disk([this] { return fetch(own_tokens()); }).contains("cannot write"));
  create_symlink(key, key);
  CHECK(fetch(own_tokens()).contains("symbolic links"));
  CHECK(is_symlink(key));

  const x509::Key weak(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{1024}));
  scratch.write("state/issuer/key.pem", x509::private_pem(*weak).reveal());
  CHECK(fetch(own_tokens()).starts_with(key.native() + ": it must be a P-256 key"));
}

TEST_CASE_METHOD(Minting,
                 "a file that can't be locked or looked at fails at once, with the cause") {
  const auto is_not_waited_for = [this] {
    const auto lock =
        loop.run(within(std::chrono::seconds(0), lock_state_file(context, scratch / "state/key")));
    return lock && error_of(*lock).contains("No locks available");
  };
  CHECK(outcome_of(failing("flock", ENOLCK), is_not_waited_for) == "done");

  const auto source = make_source({"file", {{"path", scratch.write("key", "value")}}}, context);
  const auto no_status = [] { return failing("fstat", EIO)() && failing("newfstatat", EIO)(); };
  const auto names_it = [&] { return error_of(source.value()->check()).contains("Input/output"); };
  CHECK(outcome_of(no_status, names_it) == "done");
}

}  // namespace
}  // namespace postern

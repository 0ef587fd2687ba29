// A real broker, with the test as a proxy that wants more of an SSH key than a login.
#include <thread>

#include "broker/broker_process.hpp"
#include "broker/scripted_issuer.hpp"
#include "broker/ssh/key.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/broker_messages.hpp"
#include "proxy/ipc/lease_messages.hpp"
#include "proxy/ipc/ssh_messages.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

struct BrokerWithSshKey {
  BrokerWithSshKey() {
    const x509::Key rsa(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{2048}));
    const SourceSettings source = given_value(std::string(x509::private_pem(*rsa).reveal()));
    const ConfigureBroker settings{
        .credentials = {{.name = "key",
                         .source = source,
                         .max_uses = 2,
                         .hosts = "git.test",
                         .ssh_user = "git"},
                        {.name = "text", .source = source, .hosts = "git.test"}},
        .system_root_files = {scratch.write("roots", "")},
        .state_directory = scratch / "state",
        .audit_directory = scratch / "audit"};
    REQUIRE(loop.run(supervisor.call(settings)));
    REQUIRE(loop.run(supervisor.call(EnableCredentials{"s", "s", {"key", "text"}})));
    key = from_base64(loop.run(proxy.call(ListSshKeys{"s", "key"})).value().keys.at(0)).value();
  }

  static std::string login(std::string_view user, std::string_view algorithm,
                           std::string_view public_key) {
    return ssh_key::strings({std::string(32, 's')}) + '\x32' +
           ssh_key::strings({user, "ssh-connection", "publickey"}) + '\x01' +
           ssh_key::strings({algorithm, public_key});
  }
  // The signature's algorithm, or the error.
  std::string sign(std::string_view data, std::uint64_t flags = 4, std::string credential = "key") {
    const auto made = loop.run(proxy.call(SignSshLogin{"s", std::move(credential), "git.test",
                                                       to_base64(key), to_base64(data), flags}));
    if (!made) return made.error().message;
    return std::string(ssh_key::type_of(from_base64(made->signature).value()));
  }

  Scratch scratch;
  std::pair<UniqueFd, UniqueFd> to_supervisor = socket_pair().value();
  std::pair<UniqueFd, UniqueFd> to_proxy = socket_pair().value();
  std::jthread thread{run_broker_process, std::move(to_supervisor.second),
                      std::move(to_proxy.second)};
  Loop loop;
  Channel supervisor{std::move(to_supervisor.first), "the broker"};
  Channel proxy{std::move(to_proxy.first), "the broker"};
  std::string key;
};

TEST_CASE_METHOD(BrokerWithSshKey, "an SSH key signs its own user's logins and nothing else") {
  CHECK(error_of(loop.run(proxy.call(LeaseCredential{"s", "key", "git.test"})))
            .contains("stays with the broker"));
  const auto good = login("git", "rsa-sha2-512", key);
  CHECK(sign(good + 'x').contains("not an SSH login"));
  CHECK(sign("SSHSIG" + ssh_key::strings({"git", "", "sha256", "x"})).contains("not an SSH login"));
  CHECK(sign(login("root", "rsa-sha2-512", key)).contains("only as git"));
  CHECK(sign(login("git", "rsa-sha2-512", key + 'x')).contains("one of its keys"));
  CHECK(sign(login("git", "ssh-rsa", key), 0).contains("only by rsa-sha2"));
  CHECK(sign(good, 2).contains("only by rsa-sha2"));
  CHECK(sign(good, 4, "text").contains("not an SSH key"));
  const auto commit =
      fmt::format("tree {0:040}\nauthor {1}\ncommitter {1}\n\n", 0, "A <a> 1 +0000");
  CHECK(error_of(loop.run(proxy.call(SignGitObject{"s", to_base64(commit)})))
            .contains("`sandbox.sign`"));

  CHECK(sign(good) == "rsa-sha2-512");
  CHECK(sign(login("git", "rsa-sha2-256", key), 2) == "rsa-sha2-256");
  CHECK(sign(good).contains("`max_uses`"));
}

TEST_CASE_METHOD(BrokerWithSshKey, "the proxy's host key is the one that sandboxes are told") {
  const auto text = loop.run(proxy.call(GetSshHostKey())).value().private_key.secret;
  const auto shown = loop.run(supervisor.call(ShowSshHostKeys())).value().lines;
  CHECK(shown ==
        std::vector{ssh_key::line_of(ssh_key::Private::parse(text.reveal()).value().public_key())});
}

}  // namespace
}  // namespace postern

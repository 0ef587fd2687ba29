// A real proxy and a real broker, with the test as a supervisor that gets things wrong.
#include <thread>

#include "broker/broker_process.hpp"
#include "broker/scripted_issuer.hpp"
#include "broker/x509.hpp"
#include "faults.hpp"
#include "proxy/ipc/broker_messages.hpp"
#include "proxy/ipc/lease_messages.hpp"
#include "proxy/ipc/shared_listener_messages.hpp"
#include "proxy/ipc/upkeep_messages.hpp"
#include "proxy/process/proxy_process.hpp"
#include "skipping_clock.hpp"
#include "waiting.hpp"

namespace postern {
namespace {

using namespace std::string_literals;
using SocketPair = std::pair<UniqueFd, UniqueFd>;

Descriptors only(UniqueFd fd) {
  Descriptors fds;
  fds.push_back(std::move(fd));
  return fds;
}

struct RunningBroker {
  template <class Message>
  std::string tell(const Message& message) {
    return error_of(loop.run(broker.call(message)));
  }
  void define(const SourceSettings& source) {
    settings.credentials = {{.name = "api", .source = source}};
    REQUIRE(tell(settings) == "no error");
  }
  SourceSettings vault() const {
    return {.type = "vault",
            .values = {{"url", issuer.url()}, {"path", "p"}},
            .lists = {{"field", {"key"}}},
            .secrets = {{"token", given_value("t")}}};
  }
  static ScriptedIssuer::Reply lease_of(std::string_view value) {
    return {200, fmt::format(R"({{"lease_id":"l","lease_duration":600,"data":{{"key":{}}}}})",
                             write_json(json::string(value)))};
  }

  SkippingClock clock;
  Scratch scratch;
  ConfigureBroker settings{.system_root_files = {scratch.write("roots", "")},
                           .state_directory = scratch / "state",
                           .audit_directory = scratch / "audit"};
  SocketPair to_supervisor = socket_pair().value();
  SocketPair to_proxy = socket_pair().value();
  std::jthread thread{run_broker_process, std::move(to_supervisor.second),
                      std::move(to_proxy.second)};
  Loop loop;
  Channel broker{std::move(to_supervisor.first), "the broker"};
  Channel as_proxy{std::move(to_proxy.first), "the broker"};
  ScriptedIssuer issuer;
};

TEST_CASE_METHOD(RunningBroker, "the broker does nothing until it has sound settings") {
  as_proxy.notify(LeaseRejected{"one", "api", "lease"});
  CHECK(error_of(loop.run(as_proxy.call(LeaseCredential{"one", "api"}))).contains("no settings"));
  CHECK(tell(MeetWorker()).contains("one socket"));
  const CaLocation absent{scratch / "absent", scratch / "absent", false};
  settings.ca = absent;
  CHECK(tell(settings).contains("absent"));
  settings.ca.reset();
  settings.credentials = {{.name = "api", .source = {"none"}}};
  CHECK(tell(settings).contains("no source of type"));

  define(given_value("made-up"));
  CHECK(tell(OpenAuthority{absent, true}).contains("absent"));
  CHECK(tell(TestCredential{"other"}).contains("does not define"));
  CHECK(tell(DescribeIssuer{"other"}).contains("does not define"));
  CHECK(tell(TestCredential{"api", true}).contains("ID:SECRET"));
  CHECK(
      tell(EnableCredentials{.session_id = "one", .allowance_file = scratch.write("uses", "junk")})
          .contains("damaged"));
}

TEST_CASE_METHOD(RunningBroker, "a withdrawal says that its issuer is slow") {
  as_proxy.on<CredentialWithdrawn>([](const CredentialWithdrawn& /*message*/) {});
  define(vault());
  REQUIRE(tell(EnableCredentials{"one", "first", {"api"}, true, scratch / "kept/uses"}) ==
          "no error");
  const auto take_long = [] { SkippingClock::skip(std::chrono::seconds(9)); };
  issuer.replies = {lease_of("value"), {ScriptedIssuer::silence, "", "", take_long}, {204}};
  REQUIRE(loop.run(as_proxy.call(LeaseCredential{"one", "api"})));
  const WithdrawCredential withdrawal{"api", {"one"}};
  CHECK(loop.run(broker.call(withdrawal)).value().failure == "its issuer has not confirmed it yet");
  take_long();
}

TEST_CASE_METHOD(RunningBroker, "a key that was leased only to be described is revoked") {
  define({.type = "jwt",
          .values = {{"issuer", "https://a.test"}, {"audience", "b"}},
          .secrets = {{"private_key", vault()}}});
  issuer.replies = {lease_of(x509::private_pem(*x509::make_p256_key()).reveal()), {204}};
  CHECK(tell(DescribeIssuer{"api"}) == "no error");
  CHECK(issuer.requests.at(1).starts_with("POST /v1/sys/leases/revoke"));
}

// The proxy confines itself for good, so it gets a process of its own.
class ProxyChild {
 public:
  ProxyChild(SocketPair& supervisor, SocketPair& broker) : pid_(::fork()) {
    REQUIRE(pid_ >= 0);
    if (pid_ == 0) {
      supervisor.first.reset();
      broker.first.reset();
      ::_exit(run_proxy_process(std::move(supervisor.second), std::move(broker.second)));
    }
    supervisor.second.reset();
    broker.second.reset();
  }
  ProxyChild(const ProxyChild&) = delete;
  ProxyChild& operator=(const ProxyChild&) = delete;
  ~ProxyChild() {
    int status = -1;
    ::waitpid(pid_, &status, 0);
    CHECK(status == 0);
  }

 private:
  pid_t pid_;
};

struct RunningProxy {
  template <class Message>
  std::string tell(const Message& message, Descriptors fds = {}) {
    return error_of(loop.run(proxy.call(message, std::move(fds))));
  }
  void configure() {
    REQUIRE(make_private_directory(scratch / "audit"));
    REQUIRE(loop.run(broker.call(ConfigureBroker{.state_directory = scratch / "state",
                                                 .audit_directory = scratch / "audit"})));
    REQUIRE(tell(ConfigureProxy{scratch / "audit"}) == "no error");
  }
  // All that a client gets who sends a request to that exit.
  std::string reply_at_unix_exit(const ExitSettings& exit) {
    const auto path = scratch / "exit";
    REQUIRE(tell(OpenSession{.id = "one", .exits = {exit}}, only(listen_unix(path).value())) ==
            "no error");
    Socket client(connect_unix(path).value());
    client.send("GET http://postern.internal/ HTTP/1.0\r\n\r\n");
    while (loop.run(client.receive()) == Received::data) {
    }
    return std::string(client.input().view());
  }

  Scratch scratch;
  SocketPair to_proxy = socket_pair().value();
  SocketPair between = socket_pair().value();
  ProxyChild child{to_proxy, between};
  SocketPair to_broker = socket_pair().value();
  std::jthread thread{run_broker_process, std::move(to_broker.second), std::move(between.first)};
  Loop loop;
  Channel broker{std::move(to_broker.first), "the broker"};
  Channel proxy{std::move(to_proxy.first), "the proxy"};
  IpAddress loopback = *IpAddress::parse("127.0.0.1");
};

TEST_CASE_METHOD(RunningProxy, "the proxy opens nothing without settings or the right sockets") {
  proxy.notify(ChangeOwnSockets());
  proxy.notify(ClientsTurnedAway());
  CHECK(tell(StartWorker()).contains("no settings"));
  CHECK(tell(OpenSession()).contains("no settings"));
  configure();
  CHECK(tell(StartWorker()).contains("two sockets"));
  CHECK(tell(OpenSession{.ledger = LedgerFile::fresh}).contains("needs a file"));
  CHECK(tell(OpenSession{.exits = {{ExitKind::proxy}}}).contains("needs one socket"));
  CHECK(tell(OpenSession{.id = "one"}) == "no error");
  CHECK(tell(OpenSession{.id = "one"}).contains("open already"));
}

TEST_CASE_METHOD(RunningProxy, "whatever concerns a session that has ended is refused") {
  configure();
  proxy.notify(DropClients{"gone"});
  for (const auto& answer :
       {tell(AdoptClient{"gone", loopback}), tell(UpdatePolicy{"gone"}), tell(EndSession{"gone"}),
        tell(AnswerQuestion{"gone"}), tell(FreezeSession{"gone"}), tell(ListNames{"gone"})}) {
    CHECK(answer == "that session has ended");
  }
}

TEST_CASE_METHOD(RunningProxy, "a client is adopted only from the address that was vouched for") {
  configure();
  REQUIRE(tell(OpenSession{.id = "one"}) == "no error");
  const auto listener = listen_tcp({loopback, 0}).value();
  const auto connection = [&] {
    return only(loop.run(connect_tcp(local_endpoint(listener.get()).value())).value());
  };
  CHECK(tell(AdoptClient{"one", loopback}) == "that client is gone");
  CHECK(tell(AdoptClient{"one", *IpAddress::parse("127.0.0.2")}, connection()) ==
        "that client is gone");
  CHECK(tell(AdoptClient{"one", loopback}, connection()) == "no error");
}

TEST_CASE_METHOD(RunningProxy, "an exit that needs an address serves no client that has none") {
  configure();
  SECTION("a plain exit needs none") {
    CHECK(reply_at_unix_exit({ExitKind::proxy}).starts_with("HTTP/1.1 200"));
  }
  SECTION("the client's") {
    CHECK(reply_at_unix_exit({.kind = ExitKind::proxy, .sources = {Cidr(loopback)}}).empty());
  }
  SECTION("the destination's") {
    CHECK(reply_at_unix_exit({ExitKind::capture}).empty());
    CHECK(loop.run(proxy.call(EndSession{"one"})).value().blocked.at(0).detail.contains("unknown"));
  }
}

TEST_CASE_METHOD(RunningProxy, "DNS ignores junk, and still answers once the table is full") {
  configure();
  OpenSession opening{.id = "over", .exits = {{ExitKind::dns_udp}}};
  for (std::size_t number = 0; number <= limits::listed_synthetic_names; ++number) {
    opening.names.push_back(Hostname::parse(fmt::format("n{}", number)).value());
  }
  CHECK(tell(opening, only(bind_udp({loopback, 0}).value())).contains("template's names"));
  opening.id = "full";
  opening.names.pop_back();
  auto server = bind_udp({loopback, 0}).value();
  SocketAddress address(local_endpoint(server.get()).value());
  const auto opened = tell(opening, only(std::move(server)));
  REQUIRE(opened == "no error");

  const auto client = bind_udp({loopback, 0}).value();
  const auto send = [&](const std::string& bytes) {
    REQUIRE(::sendto(client.get(), bytes.data(), bytes.size(), 0, address.get(), address.length) ==
            std::ssize(bytes));
  };
  const auto status_for = [&](const std::string& label) {
    send("id\1\0\0\1\0\0\0\0\0\0\2"s + label + "\0\0\1\0\1"s);
    std::array<char, 64> reply{};
    run_until(loop, [&] { return ::recv(client.get(), reply.data(), 1, MSG_PEEK) > 0; });
    REQUIRE(::recv(client.get(), reply.data(), reply.size(), 0) > 3);
    return reply[3] & 15;
  };
  send("");
  send("junk");
  CHECK(status_for("n1") == 0);
  CHECK(status_for("a!") == 3);
  CHECK(status_for("zz") == 0);
}

}  // namespace
}  // namespace postern

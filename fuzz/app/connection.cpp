// One connection from a sandbox, through the real intakes, policy, log, dialer and relays. The
// input is what the client sends, and then steps that each begin with `\n--` and a letter:
//   c  the client sends the rest          C  and then half-closes
//   o  the newest origin sends the rest   O  and then half-closes
//   t  the client starts TLS for that name T  and both sides offer HTTP/2
#include "proxy/flow/connection.hpp"

#include <fcntl.h>

#include "broker/made_up_authority.hpp"
#include "broker/made_up_network.hpp"
#include "broker/overheard.hpp"
#include "proxy/audit/record_view.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/intake/guest.hpp"
#include "proxy/ipc/notary_messages.hpp"
#include "proxy/wire/client_hello.hpp"
#include "scratch_directory.hpp"
#include "target.hpp"

namespace postern {
namespace {

constexpr std::string_view step_mark = "\n--";
constexpr std::size_t most_steps = 24;
constexpr std::string_view placeholder = "postern_placeholder_0123456789abcdefghjkmnpqrstvwxyz";
// Only an origin that has been given the secret can send a `^`. From others it becomes `_`.
constexpr std::string_view secret = "sk^7Qw9eRt4^x";

// The last byte of each one's address is its index.
constexpr auto hosts = std::to_array<std::string_view>(
    {"denied.test", "unlisted.test", "api.test", "read.test", "git.test", "graphql.test",
     "mcp.test", "tls.test", "tcp.test", "impostor.test"});
constexpr std::uint32_t first_address = 0x7f080000;

Rule rule(std::string_view host, Protocol protocol) {
  return {HostPattern::parse(host).value(), protocol};
}

Rule rule(std::string_view host, std::vector<std::string> methods, std::vector<std::string> paths) {
  return {HostPattern::parse(host).value(), Protocol::http, std::move(methods), std::move(paths)};
}

Rule rule(std::string_view host, ActionScope scope) {
  return {.host = HostPattern::parse(host).value(), .actions = std::move(scope)};
}

OpenSession session_settings() {
  const Rule api = rule("api.test", Protocol::http);
  OpenSession opening{.id = "s", .name = "s"};
  opening.policy = {
      .unlisted = Unlisted::deny,
      .allow = {api, rule("read.test", {"GET"}, {"/public/**"}), rule("*.dns.test", Protocol::http),
                rule("git.test", {Language::git, {"repo"}, {{"push", {"refs/heads/agent/**"}}}}),
                rule("graphql.test", {Language::graphql, {}, {{"mutations", {"comment"}}}}),
                rule("mcp.test", {Language::mcp, {}, {{"tools", {"search"}}}}),
                rule("tls.test", Protocol::tls), rule("tcp.test:22-23", Protocol::tcp),
                rule("impostor.test", Protocol::http)},
      .deny = {rule("denied.test", Protocol::http), rule("denied.dns.test", Protocol::http),
               rule("api.test", {"DELETE"}, {}), rule("api.test", {}, {"/admin/**"})},
      .credentials = {"api"}};
  opening.credentials = {
      {{.name = "api", .hosts = {api}, .plaintext = true}, std::string(placeholder)}};
  return opening;
}

// What those rules mean, said without the evaluator.
bool is_permitted(std::string_view host, const RequestHead& request) {
  if (host == "read.test") {
    return request.method == "GET" && request.path().starts_with("/public") &&
           !request.path().contains("/../");
  }
  return host != "api.test" ||
         (request.method != "DELETE" && !to_lower(request.path()).starts_with("/admin/"));
}

std::string_view host_at(const Endpoint& endpoint) {
  const std::size_t index = endpoint.address.v4() - first_address;
  ensure(endpoint.address.is_v4() && index < hosts.size(), "only a host's own address is dialled");
  return hosts[index];
}

MadeUpAuthority& authority() {
  static MadeUpAuthority made;
  return made;
}

template <class Message>
Task<Result<typename Message::Reply>> play_broker(Message message, Descriptors /*fds*/) {
  if constexpr (std::is_same_v<Message, LeaseCredential>) {
    co_return Lease{"lease", {Secret(secret)}, wall_now() + std::chrono::hours(1)};
  } else if constexpr (std::is_same_v<Message, OpenAuditStream>) {
    co_return Done{};
  } else if constexpr (std::is_same_v<Message, IssueLeaf>) {
    const auto key = x509::parse_public_key(message.public_key_pem);
    co_return Leaf{x509::to_pem(*authority().issue(message.host, *key)), WallTime::max()};
  } else {
    co_return fail("this broker has no audit key");
  }
}

// What outlasts a session.
struct Process {
  Process() {
    broker_itself.serve<LeaseCredential>(play_broker<LeaseCredential>);
    broker_itself.serve<OpenAuditStream>(play_broker<OpenAuditStream>);
    broker_itself.serve<SignCheckpoint>(play_broker<SignCheckpoint>);
    broker_itself.serve<IssueLeaf>(play_broker<IssueLeaf>);
    broker_itself.on<LeaseRejected>([](const LeaseRejected& /*message*/) {});
    static const ScratchDirectory directory;  // nothing passes once the log is removed
    audit = loop.run(AuditLog::open(directory.path(), {.rotate_size = UINT64_MAX}, broker)).value();
    log.reset(
        ::open(std::filesystem::directory_iterator(directory.path())->path().c_str(), O_RDWR));

    NetworkSettings network{.private_ranges = {Cidr::parse("127.8.0.0/24").value()}};
    for (std::uint32_t index = 0; index < hosts.size(); ++index) {
      network.hosts[std::string(hosts[index])] = {IpAddress::from_v4(first_address + index)};
    }
    // A client may call this parent, and it is never to be dialled.
    network.parent_proxies = {.for_the_rest = ParentProxy::from_url("unlisted.test:3128").value(),
                              .except = {DirectPattern::parse("*").value()}};
    dialer = std::make_shared<Dialer>(network, authority().root_pem(), std::vector<Endpoint>());
  }

  std::string logged() const {
    ::lseek(log.get(), 0, SEEK_SET);
    return read_all(log.get()).value();
  }

  Loop loop;
  std::pair<UniqueFd, UniqueFd> sockets = socket_pair().value();
  Channel broker{std::move(sockets.first), "the broker"};
  Channel broker_itself{std::move(sockets.second), "the proxy"};
  Channel supervisor{FarEnd().take_other_end(), "the supervisor"};  // which is gone
  LeafCache leaves{broker};
  std::unique_ptr<AuditLog> audit;
  UniqueFd log;
  std::shared_ptr<Dialer> dialer;
  OpenSession opening = session_settings();
};

// How many records allow this host, and if there is one, this request.
std::size_t count_allowed(std::string_view log, std::string_view host, const RequestHead* request) {
  std::size_t count = 0;
  RecordView record;
  for (const auto line : split(log, '\n')) {
    if (!record.parse(line) || record.text("decision") != "allow" || record.text("host") != host) {
      continue;
    }
    count += request == nullptr || (record.text("method") == printable(request->method, 64) &&
                                    record.text("path") == logged_path(request->path()));
  }
  return count;
}

void check_origin(const MadeUpNetwork::Connection& connection, std::string_view log) {
  const auto host = host_at(connection.endpoint);
  const Party& origin = connection.origin;
  const std::string& bytes = origin.heard();
  ensure(host == "api.test" || !holds(bytes, secret), "a secret goes only to its own origin");
  if (host == "tcp.test" || origin.socket.received().empty()) return;
  if (host == "tls.test" || origin.speaks_tls()) {
    const auto hello = parse_client_hello(origin.socket.received());
    ensure(hello && *hello && (*hello)->server_name == Host::parse(host).value(),
           "TLS names the host that was judged");
    ensure(host != "impostor.test" || bytes.empty(), "nothing goes to the wrong certificate");
  }
  if (host == "tls.test") return;
  const auto requests = requests_in(bytes);
  for (const RequestHead& request : requests) {
    const auto named = Authority::parse(request.fields.find("host").value_or(""));
    ensure(named && named->host.to_string() == host && request.fields.count("host") == 1,
           "a request names the host that was judged");
    ensure(is_permitted(host, request), "an origin gets only what the rules allow");
    ensure(count_allowed(log, host, &request) > 0, "an origin gets only what is in the log");
  }
}

// Behind a tunnel an origin only listens. Any other answers a handshake.
bool receive_at(MadeUpNetwork::Connection& connection, bool http2) {
  Party& origin = connection.origin;
  if (!origin.socket.receive()) return false;
  const auto host = host_at(connection.endpoint);
  if (!origin.speaks_tls() && origin.socket.received().starts_with('\x16') && host != "tls.test" &&
      host != "tcp.test") {
    origin.start_tls(authority().origin(host == "impostor.test" ? "api.test" : host, http2));
  }
  origin.digest();
  return true;
}

void say(Party& sender, char letter, std::string text, bool knows_secret) {
  if (!knows_secret) std::ranges::replace(text, '^', '_');
  if (letter != 't' && letter != 'T') {
    sender.send(text);
  } else if (!sender.speaks_tls()) {
    sender.start_tls(authority().client(text, letter == 'T'));
  }
  if (letter == 'C' || letter == 'O') sender.socket.finish_sending();
}

Task<> converse(Process& process, std::string_view script, Party& client, MadeUpNetwork& network) {
  const bool http2 = script.contains("\n--T");
  const std::function<bool()> receive = [&] {
    bool any = client.socket.receive();
    if (any) client.digest();
    for (auto& connection : network.connections) any = receive_at(connection, http2) || any;
    return any;
  };
  {
    LiveSession live(process.opening, {*process.audit, process.supervisor, process.dialer},
                     process.broker, process.leaves, Ledger::open({}, false).value());
    {
      const Holdings::Scope session(live.holdings);
      live.connections.spawn(serve_guest_client(live, client.socket.take_other_end()));
    }
    for (std::size_t steps = 0; steps < most_steps && !script.empty(); ++steps) {
      const auto step = script.substr(0, script.find(step_mark, 1));
      script.remove_prefix(std::min(script.size(), step.size() + step_mark.size()));
      const bool by_origin = step.front() == 'o' || step.front() == 'O';
      if (by_origin && network.connections.empty()) continue;
      Party& sender = by_origin ? network.connections.back().origin : client;
      say(sender, step.front(), std::string(step.substr(1)),
          by_origin && holds(sender.heard(), secret));
      co_await settle(receive);
    }
  }
  co_await settle(receive);
}

}  // namespace

void fuzz(std::string_view input) {
  // Never destroyed, since what a loop keeps for its thread goes first.
  static Process& process = *new Process;
  MadeUpNetwork network;
  MadeUpNetwork::current = &network;
  network.on_connect = [](const Endpoint& endpoint) {
    const auto host = host_at(endpoint);
    ensure(host != "denied.test" && host != "unlisted.test", "a denied name is never dialled");
    ensure(host == "tcp.test" ? endpoint.port == 22 || endpoint.port == 23
                              : endpoint.port == http_port || endpoint.port == https_port,
           "nor is a port that no rule names");
    ensure(count_allowed(process.logged(), host, nullptr) > 0, "the log comes before the dial");
  };
  network.on_look_up = [](std::string_view name) {
    ensure(name.ends_with(".dns.test") && name != "denied.dns.test",
           "a denied name is never looked up");
    ensure(count_allowed(process.logged(), name, nullptr) > 0, "the log comes before the look-up");
  };
  Party client;
  const auto script = "c" + std::string(input);
  process.loop.run(converse(process, script, client, network));
  MadeUpNetwork::current = nullptr;

  const auto log = process.logged();
  ensure(::ftruncate(process.log.get(), 0) == 0, "the log can be emptied");
  for (const auto& connection : network.connections) check_origin(connection, log);
  ensure(!log.contains(secret), "a secret is never logged");
  ensure(!holds(client.heard(), secret), "a secret never reaches the client");
}

}  // namespace postern

// One connection from a sandbox, through the real intakes, policy, log, dialer and relays. The
// input is what the client sends, and then steps that each begin with `\n--` and a letter:
//   c  the client sends the rest          C  and then half-closes
//   o  the newest origin sends the rest   O  and then half-closes
// The broker has no CA, so requests go without TLS.
#include "proxy/flow/connection.hpp"

#include <fcntl.h>

#include "flow/made_up_network.hpp"
#include "flow/overheard.hpp"
#include "proxy/audit/record_view.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/guest_intake.hpp"
#include "proxy/session/notary_messages.hpp"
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
constexpr auto hosts = std::to_array<std::string_view>({"denied.test", "unlisted.test", "api.test",
                                                        "read.test", "git.test", "graphql.test",
                                                        "mcp.test", "tls.test", "tcp.test"});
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
                rule("tls.test", Protocol::tls), rule("tcp.test:22", Protocol::tcp)},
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

template <class Message>
Task<Result<typename Message::Reply>> play_broker(Message /*message*/, Descriptors /*fds*/) {
  if constexpr (std::is_same_v<Message, LeaseCredential>) {
    co_return Lease{"lease", {Secret(secret)}, wall_now() + std::chrono::hours(1)};
  } else if constexpr (std::is_same_v<Message, OpenAuditStream>) {
    co_return Done{};
  } else {
    co_return fail("this broker has no keys");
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
    const ScratchDirectory directory;
    audit = loop.run(AuditLog::open(directory.path(), {.rotate_size = UINT64_MAX}, broker)).value();
    log.reset(
        ::open(std::filesystem::directory_iterator(directory.path())->path().c_str(), O_RDWR));

    NetworkSettings network{.private_ranges = {Cidr::parse("127.8.0.0/24").value()}};
    for (std::uint32_t index = 0; index < hosts.size(); ++index) {
      network.hosts[std::string(hosts[index])] = {IpAddress::from_v4(first_address + index)};
    }
    dialer = std::make_shared<Dialer>(network, "", std::vector<Endpoint>());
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
  const std::string& bytes = connection.origin.received();
  ensure(host == "api.test" || !holds(bytes, secret), "a secret goes only to its own origin");
  if (host == "tcp.test" || bytes.empty()) return;
  if (host == "tls.test" || bytes.starts_with('\x16')) {
    const auto hello = parse_client_hello(bytes);
    ensure(hello && *hello && (*hello)->server_name == Host::parse(host).value(),
           "TLS names the host that was judged");
    return;
  }
  const auto requests = requests_in(bytes);
  for (const RequestHead& request : requests) {
    const auto named = Authority::parse(request.fields.find("host").value_or(""));
    ensure(named && named->host.to_string() == host && request.fields.count("host") == 1,
           "a request names the host that was judged");
    ensure(is_permitted(host, request), "an origin gets only what the rules allow");
    ensure(count_allowed(log, host, &request) > 0, "an origin gets only what is in the log");
  }
}

Task<> converse(Process& process, std::string_view script, FarEnd& client, MadeUpNetwork& network) {
  const std::function<bool()> receive = [&] {
    bool any = client.receive();
    for (auto& connection : network.connections) any = connection.origin.receive() || any;
    return any;
  };
  {
    LiveSession live(process.opening, {*process.audit, process.supervisor, process.dialer},
                     process.broker, process.leaves, Ledger::open({}, false).value());
    current_holdings = live.holdings.get();
    live.connections.spawn(serve_guest_client(live, client.take_other_end()));
    for (std::size_t steps = 0; steps < most_steps && !script.empty(); ++steps) {
      const auto step = script.substr(0, script.find(step_mark, 1));
      script.remove_prefix(std::min(script.size(), step.size() + step_mark.size()));
      const bool by_origin = step.front() == 'o' || step.front() == 'O';
      if (by_origin && network.connections.empty()) continue;
      const FarEnd& sender = by_origin ? network.connections.back().origin : client;
      const bool knows_secret = by_origin && holds(sender.received(), secret);
      std::string bytes(step.substr(1));
      if (!knows_secret) std::ranges::replace(bytes, '^', '_');
      sender.send(bytes);
      if (step.front() == 'C' || step.front() == 'O') sender.finish_sending();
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
    ensure(host == "tcp.test" ? endpoint.port == 22
                              : endpoint.port == http_port || endpoint.port == https_port,
           "nor is a port that no rule names");
    ensure(count_allowed(process.logged(), host, nullptr) > 0, "the log comes before the dial");
  };
  network.on_look_up = [](std::string_view name) {
    ensure(name.ends_with(".dns.test") && name != "denied.dns.test",
           "a denied name is never looked up");
    ensure(count_allowed(process.logged(), name, nullptr) > 0, "the log comes before the look-up");
  };
  FarEnd client;
  const auto script = "c" + std::string(input);
  process.loop.run(converse(process, script, client, network));
  MadeUpNetwork::current = nullptr;

  const auto log = process.logged();
  ensure(::ftruncate(process.log.get(), 0) == 0, "the log can be emptied");
  for (const auto& connection : network.connections) check_origin(connection, log);
  ensure(!log.contains(secret), "a secret is never logged");
  ensure(!holds(client.received(), secret), "a secret never reaches the client");
}

}  // namespace postern

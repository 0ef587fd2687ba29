#include "proxy/flow/leases.hpp"

#include "catch.hpp"
#include "policy/judge.hpp"
#include "proxy/flow/connection.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/notary_messages.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

// A broker that lends `made-up-value-A`, then `-B`, and so on.
struct Lending {
  Lending() {
    broker.serve<LeaseCredential>(
        [this](const LeaseCredential& /*message*/, const Descriptors& /*fds*/) { return lend(); });
    broker.on<LeaseRejected>([](const LeaseRejected& /*message*/) {});
  }
  Task<Result<Lease>> lend() {
    const std::string letter(1, next_letter++);
    Lease lease{letter, {Secret("made-up-value-" + letter)}, wall_now() + std::chrono::hours(1)};
    co_return lease;
  }
  LeasedCredential obtain() { return loop.run(leases.obtain(credential)).value(); }

  Loop loop;
  std::pair<UniqueFd, UniqueFd> ends = socket_pair().value();
  Channel proxy{std::move(ends.first), "the broker"};
  Channel broker{std::move(ends.second), "the proxy"};
  Leases leases{proxy, "one", [] {}};
  SessionCredential credential{{.name = "api", .hosts = {rule("a.test")}}, "placeholder"};
  char next_letter = 'A';
};

TEST_CASE_METHOD(Lending, "a reply masks the latest values, and those that it began with") {
  const auto masked = [](const Mask& mask, std::string text) {
    mask.apply(text);
    return text.find_first_not_of('*') == std::string::npos;
  };
  const auto destination = attempt("a.test:443").destination;
  obtain();
  const auto of_open_reply = leases.mask_for(destination, {});
  for (std::size_t count = 0; count < masked_values_per_credential; ++count) {
    leases.drop_cached();
    obtain();
  }
  const auto of_new_reply = leases.mask_for(destination, {});
  CHECK(masked(*of_open_reply, "made-up-value-Amade-up-value-Bmade-up-value-I"));
  CHECK(masked(*of_new_reply, "made-up-value-Bmade-up-value-I"));
  CHECK_FALSE(masked(*of_new_reply, "made-up-value-A"));
}

TEST_CASE_METHOD(Lending, "a late 401 for an earlier value leaves the current one") {
  const auto first = obtain();
  leases.reject(first);
  CHECK(obtain().lease->id == "B");
  leases.reject(first);
  CHECK(obtain().lease->id == "B");
}

template <class Proof>
constexpr bool can_dial = requires(Dialer dialer, Proof proof) { dialer.dial(proof); };
static_assert(can_dial<LoggedGrant> && !can_dial<Grant> && !can_dial<Destination>);
static_assert(!std::is_constructible_v<LoggedGrant, Grant>);
static_assert(!std::is_constructible_v<Grant, Destination>);

Task<Result<Done>> note_stream(OpenAuditStream /*message*/, Descriptors /*fds*/) {
  co_return Done{};
}

// A peer takes the whole way: a decision, its record and a dial.
Peer reach(Lending& lending, const std::string& address) {
  lending.broker.serve<OpenAuditStream>(note_stream);
  const Scratch scratch;
  Loop& loop = lending.loop;
  const auto audit = loop.run(AuditLog::open(scratch / ".", {}, lending.proxy)).value();
  const auto dialer = std::make_shared<Dialer>(NetworkSettings(), "", std::vector<Endpoint>());
  Channel supervisor(socket_pair().value().first, "the supervisor");
  LeafCache leaves(lending.proxy);
  LiveSession live({.id = "one", .policy = {.allow = {rule(address)}}},
                   {*audit, supervisor, dialer}, lending.proxy, leaves,
                   Ledger::open({}, false).value());
  Connection connection(live, Intake::proxy, "");
  Flow flow = connection.begin_request(attempt("GET " + address + " /"));
  const auto logged = loop.run(flow.log(loop.run(flow.decide_or_ask(forever())).value())).value();
  return loop.run(dialer->dial(logged)).value().peer;
}

TEST_CASE_METHOD(Lending, "a value joins no request to another peer, or to an unverified one") {
  const auto listener = listen_tcp({*IpAddress::parse("127.0.0.1"), 0}).value();
  const auto address = local_endpoint(listener.get()).value().to_string();
  const Peer peer = reach(*this, address);
  const auto sent_under = [&](const std::string& host, bool plaintext) {
    credential.scope.hosts = {rule(host)};
    credential.scope.plaintext = plaintext;
    RequestHead request{.method = "GET", .target = "/"};
    request.fields.add("Authorization", "placeholder");
    std::string body;
    const auto injected = inject(obtain(), peer, request, body);
    return fmt::format("{} {}", injected.has_value(), *request.fields.find("Authorization"));
  };
  CHECK(sent_under(address, true) == "true made-up-value-A");
  CHECK(sent_under(address, false) == "false placeholder");
  CHECK(sent_under("a.test", true) == "false placeholder");
}

}  // namespace
}  // namespace postern

// Each line of the input is a message to a real broker, from a proxy that has been taken over.
#include "proxy/ipc/broker_messages.hpp"

#include <thread>

#include "broker/broker_process.hpp"
#include "net/far_end.hpp"
#include "proxy/audit/checkpoint.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "scratch_directory.hpp"
#include "target.hpp"

namespace postern {
namespace {

// The broker may quote a message, so no message has this byte, and the secrets do.
constexpr char secret_mark = '^';
constexpr std::string_view lent_secret = "^lent^";
constexpr std::string_view withheld_secret = "^withheld^";
constexpr std::uint64_t lent_uses = 2;

BrokerCredential credential(std::string name, std::string_view value) {
  return {.name = std::move(name),
          .source = {.type = "value", .values = {{"value", std::string(value)}}},
          .max_uses = lent_uses,
          .hosts = "api.test"};
}

Task<> converse(UniqueFd socket, FarEnd& proxy, std::string messages) {
  static const ScratchDirectory state;
  const auto audit = state.path() / "audit";
  std::filesystem::remove_all(audit);
  ensure(make_private_directory(audit).has_value(), "there is room for a log");
  Channel supervisor(std::move(socket), "the broker");
  const ConfigureBroker settings{
      .credentials = {credential("lent", lent_secret), credential("withheld", withheld_secret)},
      .state_directory = state.path(),
      .audit_directory = audit};
  const EnableCredentials lending{.session_id = "s", .session = "s", .credentials = {"lent"}};
  const auto configured = co_await supervisor.call(settings);
  const auto enabled = co_await supervisor.call(lending);
  ensure(configured && enabled, "the broker starts");

  for (const auto line : split(messages, '\n')) proxy.send(channel_frame(line));
  // By the second answer, the broker has also read all that the proxy sent.
  for (int round = 0; round < 2; ++round) {
    const auto again = co_await supervisor.call(lending);
    ensure(again && again->by_credential == enabled->by_credential,
           "whatever the proxy says, the broker serves the supervisor as before");
  }
  proxy.finish_sending();
}

void ensure_no_past_is_signed(const std::vector<std::string_view>& replies) {
  std::map<std::string, Checkpoint> last;
  for (const auto text : replies) {
    const auto reply = parse_json(text);
    if (!reply) continue;  // an error that quotes bytes that are not UTF-8
    const auto signature = from_json<Checkpoint>(reply->at("body"));
    if (!signature) continue;
    const ChainPoint& point = signature->point;
    const auto [before, is_first] = last.try_emplace(point.stream, *signature);
    const ChainPoint& reached = before->second.point;
    ensure(is_first ||
               (!before->second.final && (point.seq > reached.seq || (point.seq == reached.seq &&
                                                                      point.hash == reached.hash))),
           "a stream's past is never signed again");
    before->second = *signature;
  }
}

}  // namespace

void fuzz(std::string_view input) {
  std::string messages(input);
  std::ranges::replace(messages, secret_mark, '_');
  FarEnd proxy;
  auto sockets = socket_pair().value();
  {
    const std::jthread broker(run_broker_process, std::move(sockets.second),
                              proxy.take_other_end());
    Loop loop;
    loop.run(converse(std::move(sockets.first), proxy, messages));
  }
  proxy.receive();
  const auto replies = channel_messages(proxy.received());
  const auto leases = std::ranges::count_if(
      replies, [](std::string_view reply) { return reply.contains(lent_secret); });
  ensure(std::cmp_less_equal(leases, lent_uses), "a credential is lent no more often than it may");
  ensure(!proxy.received().contains(withheld_secret), "only what the supervisor enabled is lent");
  ensure(input.contains("PRIVATE KEY") || !proxy.received().contains("PRIVATE KEY"),
         "no key leaves the broker");
  ensure_no_past_is_signed(replies);
}

}  // namespace postern

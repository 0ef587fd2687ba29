#include "app/children/broker_setup.hpp"
#include "app/children/children.hpp"
#include "app/commands/reach.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

// The daemon may have been given a config that this command was not.
Task<std::optional<std::string>> running_daemons_certificate(const StateDirectory& state) {
  const auto daemon = co_await find_daemon(state);
  if (!daemon) co_return std::nullopt;
  auto ca = co_await daemon->get<api::Ca>("/v1/ca");
  if (ca) co_return std::move(ca->certificate);
  co_return std::nullopt;
}

// Only a broker ever holds the key, so one is started for this, with no proxy behind its socket.
Task<Result<std::string>> next_daemons_certificate(const StateDirectory& state,
                                                   const Config& config) {
  auto link = socket_pair();
  if (!link) co_return pass(link);
  auto broker = ChildProcess::start_broker(std::move(link->first));
  if (!broker) co_return pass(broker);
  auto certificate = co_await set_up_daemon_broker((*broker)->channel(), config, state);
  (*broker)->hang_up();
  co_await (*broker)->wait();
  co_return certificate;
}

Task<int> print_ca(const StateDirectory& state, const ConfigChoice& choice) {
  const auto running = co_await running_daemons_certificate(state);
  if (running) co_return print_output(*running);
  const auto config = load_config(choice);
  if (!config) co_return report(config.error(), exit_usage);
  const auto certificate = co_await next_daemons_certificate(state, *config);
  co_return certificate ? print_output(*certificate) : report(certificate.error(), exit_failure);
}

Task<int> rotate_daemons_ca(const StateDirectory& state, const api::CaRotationRequest& request) {
  const auto daemon = co_await find_daemon(state);
  if (!daemon) co_return report(daemon.error(), exit_failure);
  const auto ca = co_await daemon->post<api::Ca>("/v1/ca/rotate", request);
  if (!ca) co_return report(ca.error());
  if (!ca->switch_at) co_return print_output("the new CA signs from now on\n");
  co_return print_output(fmt::format(
      "the new CA signs from {}; until then, sandboxes are given both\n", *ca->switch_at));
}

}  // namespace

void add_ca_command(Command& parent, CommonOptions& common) {
  Command command = parent.subcommand("ca", "Print the daemon's CA certificate");
  const auto request = std::make_shared<api::CaRotationRequest>(api::CaRotationRequest{"24h"});
  const auto rotating = std::make_shared<std::string>();
  command.optional_argument("rotate", *rotating, "Have the running daemon replace its CA");
  command.option("--overlap", "DURATION", request->overlap,
                 "With 'rotate': how long the old CA goes on signing (default 24h; 0: no longer)");
  command.action([&common, request, rotating] {
    if (*rotating == "rotate") {
      return with_state_directory(
          common, [&](const auto& state) { return rotate_daemons_ca(state, *request); });
    }
    if (!rotating->empty() || request->overlap != "24h") {
      return report(exit_usage, "write 'postern ca' or 'postern ca rotate [--overlap DURATION]'");
    }
    return with_state_directory(common,
                                [&](const auto& state) { return print_ca(state, common.config); });
  });
}

}  // namespace postern

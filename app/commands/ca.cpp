#include "app/commands/reach.hpp"
#include "app/supervisor/broker_setup.hpp"
#include "app/supervisor/children.hpp"
#include "proxy/net/sockets.hpp"

namespace postern {
namespace {

// The daemon may have been given a config that this command was not.
Task<std::optional<std::string>> running_daemons_certificate(const StateDirectory& state) {
  for (const ControlClient& client : ControlClient::all(state)) {
    const auto health = co_await client.get<api::Health>("/v1/health");
    if (!health || health->mode != "serve") continue;
    if (auto ca = co_await client.get<api::Ca>("/v1/ca")) co_return std::move(ca->certificate);
  }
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

}  // namespace

void add_ca_command(Command& parent, CommonOptions& common) {
  Command command = parent.subcommand("ca", "Print the daemon's CA certificate");
  command.action([&common] {
    return with_state_directory(common,
                                [&](const auto& state) { return print_ca(state, common.config); });
  });
}

}  // namespace postern

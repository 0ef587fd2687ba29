#include "app/commands/reach.hpp"
#include "app/supervisor/broker_setup.hpp"
#include "app/supervisor/children.hpp"
#include "proxy/net/sockets.hpp"

namespace postern {
namespace {

// Only a broker ever holds the key, so one is started for this, with no proxy behind its socket.
Task<Result<std::string>> daemon_certificate(const StateDirectory& state, const Config& config) {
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
  const auto config = load_config(choice);
  if (!config) co_return report(config.error(), exit_usage);
  const auto certificate = co_await daemon_certificate(state, *config);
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

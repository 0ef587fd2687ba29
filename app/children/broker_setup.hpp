// What the broker is told about the config.
#pragma once

#include "app/config/config.hpp"
#include "app/state/state_directory.hpp"
#include "proxy/ipc/broker_messages.hpp"

namespace postern {

BrokerCredential broker_credential(const std::string& name, const CredentialConfig& credential);
ConfigureBroker broker_configuration(const Config& config, const StateDirectory& state);

// Gives a new broker the config and a CA that lives in its memory. The result is the certificate.
Task<Result<std::string>> set_up_broker(Channel& broker, ConfigureBroker message);
// The same with the daemon's CA: the config's, or that of the state directory, made on first use.
Task<Result<std::string>> set_up_daemon_broker(Channel& broker, const Config& config,
                                               const StateDirectory& state);

}  // namespace postern

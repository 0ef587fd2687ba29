#include "app/children/broker_setup.hpp"

#include "app/state/ca_generations.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/check.hpp"
#include "sandbox-glue/trust/trust.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds ca_lock_patience{20};

}  // namespace

BrokerCredential broker_credential(const std::string& name, const CredentialConfig& credential) {
  const CredentialScope& scope = credential.scope;
  BrokerCredential made{name,           credential.placeholder_prefix, credential.source,
                        credential.ttl, credential.max_uses,           describe_hosts(scope)};
  if (scope.login == Login::ssh) made.ssh_user = scope.user.value_or("git");
  made.signs = credential.signs;
  return made;
}

ConfigureBroker broker_configuration(const Config& config, const StateDirectory& state) {
  ConfigureBroker message;
  for (const auto& [name, credential] : config.credentials) {
    message.credentials.push_back(broker_credential(name, credential));
  }
  for (const auto& name : config.secret_variables) {
    // A command needs these to reach its own issuer, even if they hold a password.
    const auto lower = to_lower(name);
    if (lower != "http_proxy" && lower != "https_proxy" && lower != "all_proxy")
      message.secret_variables.push_back(name);
  }
  message.network = config.network;
  message.system_root_files = system_root_files();
  message.state_directory = state.path();
  message.audit_directory = config.audit_directory.value_or(state.audit());
  message.audit = config.audit;
  message.sealing_key = config.daemon.sealing_key.value_or(state.sealing_key());
  message.may_create_sealing_key = !config.daemon.sealing_key;
  return message;
}

Task<Result<std::string>> set_up_broker(Channel& broker, ConfigureBroker message) {
  auto certificate = co_await broker.call(message);
  if (!certificate) co_return pass(certificate);
  co_return std::move(certificate->pem);
}

Task<Result<std::string>> set_up_daemon_broker(Channel& broker, const Config& config,
                                               const StateDirectory& state) {
  ConfigureBroker message = broker_configuration(config, state);
  if (config.ca) {
    message.ca = CaLocation{config.ca->certificate, config.ca->key, false};
    co_return co_await set_up_broker(broker, std::move(message));
  }
  if (auto made = make_private_directory(state.ca()); !made) co_return pass(made);
  // Two processes that start together must not make one CA each.
  auto lock = state.lock("ca", ca_lock_patience);
  if (!lock) co_return pass(lock);
  if (!*lock) co_return fail("another process keeps {} locked", state.ca().native());
  auto generations = read_or_default<CaGenerations>(state.ca_generations());
  if (!generations) co_return pass(generations);
  message.ca = ca_location(state, generations->current);
  auto current = co_await set_up_broker(broker, std::move(message));
  if (!current || !generations->next) co_return current;
  const OpenAuthority upcoming{ca_location(state, *generations->next), false};
  auto next = co_await broker.call(upcoming);
  if (!next) co_return pass(next);
  co_return *current + next->pem;
}

}  // namespace postern

#include <algorithm>

#include "app/children/broker_setup.hpp"
#include "app/children/children.hpp"
#include "app/commands/reach.hpp"
#include "app/config/reader.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

struct CredentialOptions {
  const ConfigChoice& config;
  std::string name;
  api::RevocationScope scope;
  bool json = false;
};

Result<Config> config_with_credential(const CredentialOptions& options) {
  auto config = load_config(options.config);
  if (!config) return config;
  if (auto adopted = adopt_proxy_variables(*config); !adopted) return pass(adopted);
  if (config->credentials.contains(options.name)) return config;
  Words known;
  for (const auto& entry : config->credentials) known.emplace_back(entry.first);
  return fail(
      "the config defines no credential '{}'; {}", printable(options.name),
      known.empty() ? "name one that does with --config" : advise_word(options.name, known));
}

// Only a broker ever holds a secret, so one is started for this, with no proxy behind its socket.
template <class Message>
Task<Result<typename Message::Reply>> ask_new_broker(const StateDirectory& state,
                                                     const Config& config, const Message& message) {
  harden_process();
  auto link = socket_pair();
  if (!link) co_return pass(link);
  auto broker = ChildProcess::start_broker(std::move(link->first));
  if (!broker) co_return pass(broker);
  auto configured =
      co_await set_up_broker((*broker)->channel(), broker_configuration(config, state));
  if (!configured) co_return pass(configured);
  auto pending = (*broker)->channel().call(message);
  auto reply = co_await pending;
  (*broker)->hang_up();
  co_await (*broker)->wait();
  co_return reply;
}

int print_trial(const CredentialOptions& options, const std::string& source,
                const CredentialTrial& trial) {
  const bool revoked = trial.revocable && !trial.revocation_failure;
  std::optional<std::string> expires;
  if (trial.expires) expires = format_time(*trial.expires);
  if (options.json) {
    return print_json(json::object{{"credential", options.name},
                                   {"source", source},
                                   {"scope", trial.scope},
                                   {"expires", to_json(expires)},
                                   {"revoked", revoked}});
  }
  const auto* not_revoked = trial.revocable ? "no" : "no, its source has no way to";
  return print_output(
      format_table({{"credential", options.name},
                    {"source", source},
                    {"scope", trial.scope.empty() ? "not known" : printable(trial.scope)},
                    {"expires", expires.value_or("not known")},
                    {"revoked", revoked ? "yes" : not_revoked}}));
}

Task<int> credential_test(const StateDirectory& state, const CredentialOptions& options) {
  const auto config = config_with_credential(options);
  if (!config) co_return report(config.error(), exit_usage);
  const CredentialConfig& credential = config->credentials.at(options.name);
  const TestCredential message{options.name, credential.scope.aws.has_value()};
  const auto trial = co_await ask_new_broker(state, *config, message);
  if (!trial) co_return report(trial.error(), exit_failure);
  // The broker has said why a revocation failed.
  const int printed = print_trial(options, credential.source.type, *trial);
  co_return trial->revocation_failure ? exit_failure : printed;
}

template <json::value IssuerDocuments::* document>
Task<int> print_issuer_document(const StateDirectory& state, const CredentialOptions& options) {
  const auto config = config_with_credential(options);
  if (!config) co_return report(config.error(), exit_usage);
  const DescribeIssuer message{options.name};
  const auto documents = co_await ask_new_broker(state, *config, message);
  co_return documents ? print_json((*documents).*document)
                      : report(documents.error(), exit_failure);
}

Task<int> credential_revoke(const StateDirectory& state, const CredentialOptions& options) {
  const Asking<api::CredentialRevoked> asking{
      fmt::format("/v1/credentials/{}/revoke", percent_encode(options.name)),
      to_json(options.scope)};
  const auto replies = co_await ask_each(state, asking);
  bool known = false;
  std::vector<std::string> sessions;
  std::vector<std::string> failures;
  for (const auto& [process, revoked] : replies) {
    if (revoked) {
      known = true;
      std::ranges::copy(revoked->sessions, std::back_inserter(sessions));
      if (const auto& error = revoked->issuer_error) {
        failures.push_back("it is withdrawn, but a token may still be alive: " + *error);
      }
    } else if (revoked.error().code != "no_such_credential") {
      failures.push_back(revoked.error().message);
    }
  }
  if (!known && failures.empty()) {
    failures.push_back(fmt::format("no running Postern of {} has a credential '{}'",
                                   state.path().native(), printable(options.name)));
  }
  int printed = 0;
  if (options.json) {
    printed =
        print_json(json::object{{"credential", options.name}, {"sessions", to_json(sessions)}});
  } else if (known) {
    printed = print_output(fmt::format(
        "{}: withdrawn from {}; sessions that start later get it anew\n", printable(options.name),
        sessions.empty() ? "no session" : printable(join(sessions, ", "))));
  }
  co_return std::max(printed, report_unreached(failures));
}

}  // namespace

void add_credential_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<CredentialOptions>(common.config);
  Command credential = parent.subcommand("credential", "Test, revoke and describe credentials");
  const auto add = [&](const char* name, const char* help, decltype(&credential_test) task) {
    Command command = credential.subcommand(name, help);
    command.argument("NAME", options->name, "The credential's name");
    command.flag("--json", options->json, "Print JSON");
    act_on_state(command, common, options, task);
    return command;
  };
  add("test", "Mint a value, show its scope and expiry, and revoke it", credential_test);
  add("revoke", "Withdraw a credential from every open session", credential_revoke)
      .option("--tenant", "NAME", options->scope.tenant, "Only from this tenant's sessions");
  add("jwks", "Print the public key of a credential's jwt source",
      print_issuer_document<&IssuerDocuments::jwks>);
  add("discovery", "Print the OpenID discovery document of a credential's jwt source",
      print_issuer_document<&IssuerDocuments::discovery>);
}

}  // namespace postern

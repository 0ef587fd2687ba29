#include "app/sessions/session_environment.hpp"

#include <sys/stat.h>

#include <map>
#include <set>

#include "app/sessions/setup_files.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "proxy/ipc/ssh_messages.hpp"
#include "proxy/policy/credentials/database.hpp"
#include "proxy/policy/sets/sharing.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"
#include "sandbox-glue/trust/java_store.hpp"
#include "sandbox-glue/trust/nss_store.hpp"
#include "sandbox-glue/trust/trust.hpp"

namespace postern {
namespace {

// A container's user may be another. A file that is right stays, since it may be mounted.
Result<> publish_trust_file(const std::filesystem::path& path, const std::string& content) {
  if (read_file(path).value_or("") == content) return {};
  if (auto written = replace_file(path, content); !written) return written;
  if (::chmod(path.c_str(), 0644) != 0 || ::chmod(path.parent_path().c_str(), 0755) != 0) {
    return fail_errno("cannot make {} readable", path.native());
  }
  return {};
}

std::string with_password(const std::string& url, std::string_view user,
                          std::string_view password) {
  const Url parts = Url::split(url);
  return parts.scheme == "http" ? parts.with_login(user, password) : url;
}

std::string url_with_password(const SupervisedSession& session) {
  if (!session.proxy_password) return session.proxy_url;
  return with_password(session.proxy_url, "postern", session.proxy_password->reveal());
}

// A pod's password is its uid.
std::string url_from_inside(const SupervisedSession& session, const Config& config) {
  const std::string uid = value_of(session.details, pod_uid_detail);
  if (uid.empty() || !config.kubernetes) return std::string(sandbox_proxy_url);
  return with_password(config.kubernetes->proxy_url, "pod", uid);
}

Environment placeholder_variables(const SupervisedSession& session, const Config& config) {
  Environment variables;
  for (const auto& [name, placeholder] : session.credentials.enabled_placeholders()) {
    const auto credential = config.credentials.find(name);
    if (credential == config.credentials.end()) continue;
    for (const auto& variable : credential->second.env) variables[variable] = placeholder;
  }
  return variables;
}

bool wants_libpq_trust(const SupervisedSession& session, const Config& config) {
  std::vector<CredentialScope> enabled;
  enabled.reserve(session.credentials.enabled.size());
  for (const auto& [name, scope] : session.credentials.enabled) enabled.push_back(scope);
  const auto& policy = session.own_policy ? session.own_policy->settings : config.policy;
  return names_postgres(policy, enabled) && !could_tunnel_to_postgres(policy, enabled);
}

// The JVM splits its options at spaces outside quotes, and has no escape.
std::string jvm_word(std::string_view text) {
  if (text.find_first_of(" \t\n'\"") == text.npos) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('"'"')") : std::string(1, c);
  return word + "'";
}

std::string known_hosts_pattern(HostPattern pattern) {
  constexpr std::uint16_t usual_port = 22;
  const auto port = std::exchange(pattern.port, std::nullopt).value_or(usual_port).first;
  auto host = pattern.to_string();
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  return port == usual_port ? host : fmt::format("[{}]:{}", host, port);
}

// As known_hosts lists them. Were a host with a `tcp` rule among them, ssh would take its real key
// for a changed one.
std::string ssh_host_patterns(const Terms& terms) {
  std::set<std::string> hosts;
  std::set<std::uint16_t> ports;
  std::vector<HostPattern> tunnels;
  const auto add = [&](const std::vector<Rule>& rules) {
    for (const Rule& rule : rules) {
      if (rule.protocol == Protocol::ssh) hosts.insert(known_hosts_pattern(rule.host));
      if (!rule.host.port) continue;
      if (rule.protocol == Protocol::ssh) ports.insert(rule.host.port->first);
      if (rule.protocol == Protocol::tcp && !rule.host.wildcard) tunnels.push_back(rule.host);
    }
  };
  const PolicySettings policy = terms.policy();
  for (const auto list : {RuleList::allow, RuleList::ask}) {
    for (const auto* rules : rule_lists_with_protocols(policy, list)) add(*rules);
  }
  for (const auto& [name, scope] : terms.session.credentials.enabled) add(scope.hosts);
  std::string patterns = join({hosts.begin(), hosts.end()}, ",");
  if (!patterns.contains('*')) return patterns;
  std::set<std::string> tunnelled;
  for (const HostPattern& tunnel : tunnels) {
    if (!tunnel.has_port_range()) tunnelled.insert(known_hosts_pattern(tunnel));
    for (const std::uint16_t port : ports) {
      if (tunnel.port.value().contains(port)) {
        tunnelled.insert(known_hosts_pattern({tunnel.host, false, port}));
      }
    }
  }
  for (const auto& host : tunnelled) {
    if (!hosts.contains(host)) patterns += ",!" + host;
  }
  return patterns;
}

// One word of a command in ssh's config.
std::string ssh_word(std::string_view text) {
  const auto escaped = replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\"");
  return fmt::format("\"{}\"", replace_all(escaped, "%", "%%"));
}

}  // namespace

SessionEnvironments::SessionEnvironments(const StateDirectory& state, std::string ca_pem,
                                         const NetworkSettings& network, ProcessMode mode)
    : ca_pem_(std::move(ca_pem)),
      network_(network),
      temporary_(mode == ProcessMode::run),
      directory_(state.trust() / (temporary_ ? "run-" + random_id(8) : "serve")) {}

SessionEnvironments::~SessionEnvironments() {
  std::error_code ignored;
  if (temporary_) std::filesystem::remove_all(directory_, ignored);
}

Task<Result<>> SessionEnvironments::learn_ssh_host_keys(Channel& broker) {
  const ShowSshHostKeys message;
  auto keys = co_await broker.call(message);
  if (!keys) co_return pass(keys);
  ssh_host_keys_ = std::move(keys->lines);
  co_return {};
}

std::string SessionEnvironments::known_hosts(const Terms& terms) const {
  const auto hosts = ssh_host_patterns(terms);
  std::string lines;
  if (hosts.empty()) return lines;
  for (const auto& key : ssh_host_keys_) append_all(lines, {hosts, " ", key, "\n"});
  return lines;
}

Result<> SessionEnvironments::write_trust_files() const {
  if (auto made = make_private_directory(directory_); !made) return made;
  auto merged = merged_bundle(process_environment(), trusted_pem());
  if (!merged) return pass(merged);
  auto nss_store = view::nss_trust_store(trusted_pem());
  if (!nss_store) return pass(nss_store);
  // Debian's apt and wget use GnuTLS, which has no variable for a bundle.
  std::map<std::filesystem::path, std::string> files{
      {bundle(), *merged},
      {certificate(), trusted_pem()},
      {ssh_host_keys(), join(ssh_host_keys_, "\n") + "\n"},
      {directory_ / "cacerts", view::java_trust_store(*merged)},
      {directory_ / "apt.conf", fmt::format("Acquire::https::CaInfo \"{}\";\n", bundle().native())},
      {directory_ / "wgetrc", fmt::format("ca_certificate = {}\n", bundle().native())}};
  for (const auto& [name, content] : *nss_store) files.emplace(directory_ / name, content);
  for (const auto& [path, content] : files) {
    if (auto written = publish_trust_file(path, content); !written) return written;
  }
  return {};
}

Result<Environment> SessionEnvironments::variables(const SupervisedSession& session,
                                                   const Provisions& provisions) const {
  if (auto written = write_trust_files(); !written) return pass(written);
  const Config config = provisions.config_for(session.tenant);
  Environment variables = trust_variables(bundle(), certificate());
  if (wants_libpq_trust(session, config)) add_libpq_trust(variables);
  if (!session.proxy_url.empty()) {
    auto proxy = proxy_variables(url_with_password(session));
    if (!proxy) return proxy;
    variables.merge(*proxy);
  }
  variables[session_variable] = session.name;
  variables["APT_CONFIG"] = directory_ / "apt.conf";
  variables["SYSTEM_WGETRC"] = directory_ / "wgetrc";
  auto& jvm_options = variables["JAVA_TOOL_OPTIONS"];
  jvm_options += fmt::format("{}-Djavax.net.ssl.trustStore={}", jvm_options.empty() ? "" : " ",
                             jvm_word((directory_ / "cacerts").native()));
  // All sessions share the file, so it names no session's hosts.
  if (const auto hosts = ssh_host_patterns(provisions.terms_of(session)); !hosts.empty()) {
    variables["GIT_SSH_COMMAND"] =
        "ssh -o " + shell_word(fmt::format("KnownHostsCommand=/bin/sed \"s/^/{} /\" {}", hosts,
                                           ssh_word(ssh_host_keys().native())));
  }
  for (auto& [name, value] : placeholder_variables(session, config)) variables[name] = value;
  return variables;
}

Task<Result<SandboxSetup>> SessionEnvironments::sandbox_setup(const SessionTable& sessions,
                                                              const Provisions& provisions,
                                                              std::string session_id) const {
  const auto* session = sessions.find(session_id);
  if (session == nullptr) co_return fail("this session has ended");
  const std::filesystem::path files = guest_trust_directory;
  const auto url = url_from_inside(*session, provisions.config);
  auto trust = trust_variables(files / "bundle.pem", files / "ca.pem");
  if (wants_libpq_trust(*session, provisions.config)) add_libpq_trust(trust);
  const Config config = provisions.config_for(session->tenant);
  SandboxSetup setup{trusted_pem(),
                     placeholder_variables(*session, config),
                     std::move(trust),
                     proxy_variables(url).value_or(Environment()),
                     known_hosts(provisions.terms_of(*session)),
                     setup_files_of(*session, config, provisions.tenants.of(session->tenant))};
  co_return setup;
}

}  // namespace postern

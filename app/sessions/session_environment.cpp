#include "app/sessions/session_environment.hpp"

#include <sys/stat.h>

#include <map>

#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/policy/credentials/database.hpp"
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

bool has_postgres_login(const SupervisedSession& session, const Config& config) {
  std::vector<CredentialScope> enabled;
  enabled.reserve(session.credentials.enabled.size());
  for (const auto& [name, scope] : session.credentials.enabled) enabled.push_back(scope);
  return names_postgres(session.own_policy ? session.own_policy->settings : config.policy, enabled);
}

// The JVM splits its options at spaces outside quotes, and has no escape.
std::string jvm_word(std::string_view text) {
  if (text.find_first_of(" \t\n'\"") == text.npos) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('"'"')") : std::string(1, c);
  return word + "'";
}

}  // namespace

SessionEnvironments::SessionEnvironments(const StateDirectory& state, std::string ca_pem,
                                         ProcessMode mode)
    : ca_pem_(std::move(ca_pem)),
      temporary_(mode == ProcessMode::run),
      directory_(state.trust() / (temporary_ ? "run-" + random_id(8) : "serve")) {}

SessionEnvironments::~SessionEnvironments() {
  std::error_code ignored;
  if (temporary_) std::filesystem::remove_all(directory_, ignored);
}

Result<> SessionEnvironments::write_trust_files() const {
  if (auto made = make_private_directory(directory_); !made) return made;
  auto merged = merged_bundle(process_environment(), ca_pem_);
  if (!merged) return pass(merged);
  auto nss_store = view::nss_trust_store(ca_pem_);
  if (!nss_store) return pass(nss_store);
  // Debian's apt and wget use GnuTLS, which has no variable for a bundle.
  std::map<std::filesystem::path, std::string> files{
      {bundle(), *merged},
      {certificate(), ca_pem_},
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
                                                   const Config& config) const {
  if (auto written = write_trust_files(); !written) return pass(written);
  Environment variables = trust_variables(bundle(), certificate());
  if (has_postgres_login(session, config)) add_libpq_trust(variables);
  if (!session.proxy_url.empty()) {
    auto proxy = proxy_variables(url_with_password(session));
    if (!proxy) return proxy;
    variables.merge(*proxy);
  }
  variables["APT_CONFIG"] = directory_ / "apt.conf";
  variables["SYSTEM_WGETRC"] = directory_ / "wgetrc";
  auto& jvm_options = variables["JAVA_TOOL_OPTIONS"];
  jvm_options += fmt::format("{}-Djavax.net.ssl.trustStore={}", jvm_options.empty() ? "" : " ",
                             jvm_word((directory_ / "cacerts").native()));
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
  if (has_postgres_login(*session, provisions.config)) add_libpq_trust(trust);
  SandboxSetup setup{ca_pem(),
                     placeholder_variables(*session, provisions.config_for(session->tenant)),
                     std::move(trust), proxy_variables(url).value_or(Environment())};
  co_return setup;
}

}  // namespace postern

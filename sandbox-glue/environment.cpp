#include "sandbox-glue/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "proxy/core/lists.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr auto harmless_variables = std::to_array<std::string_view>({
    // The account and its tools.
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "EDITOR",
    "VISUAL",
    "PAGER",
    "CI",
    // The terminal.
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "COLORTERM",
    "COLORFGBG",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    // The locale. Each is named, since people smuggle other things through ssh as `LC_*`.
    "TZ",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_ADDRESS",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
    "LOCALE_ARCHIVE",
    // Who commits.
    "EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    // Which toolchain is chosen.
    "JAVA_HOME",
    "GOROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "NODENV_VERSION",
    "RUSTUP_TOOLCHAIN",
});

constexpr auto bundle_variables = std::to_array<std::string_view>({
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "npm_config_cafile",
    "YARN_HTTPS_CA_FILE_PATH",
    "CONDA_SSL_VERIFY",
    "NIX_SSL_CERT_FILE",
    "HTTPLIB2_CA_CERTS",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "HEX_CACERTS_PATH",
    "COMPOSER_CAFILE",
    "BUNDLE_SSL_CA_CERT",
    "DENO_CERT",
});

// The JVM splits its options at spaces, and has no escape for a quote.
bool fits_jvm_option(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > ' ' && c != '"' && c != '\''; });
}

std::string jvm_proxy_options(std::string_view host, std::uint16_t port, const Url& url) {
  const auto user = url.user();
  const auto password = url.password();
  const bool has_login = !url.login.value_or("").empty() && fits_jvm_option(user + password);
  std::string options;
  for (const std::string_view scheme : {"http", "https"}) {
    options += fmt::format("-D{0}.proxyHost={1} -D{0}.proxyPort={2} ", scheme, host, port);
    if (has_login) {
      options +=
          fmt::format("-D{0}.proxyUser={1} -D{0}.proxyPassword={2} ", scheme, user, password);
    }
  }
  if (has_login) options += "-Djdk.http.auth.tunneling.disabledSchemes= ";
  return options + "-Dhttp.nonProxyHosts=localhost|127.0.0.1|[::1]";
}

Result<Environment> passed_variables(const std::vector<std::string>& entries,
                                     const EnvironmentRequest& request) {
  Environment variables;
  for (const auto& passed : entries) {
    const auto equals = passed.find('=');
    const auto name = passed.substr(0, equals);
    if (!is_variable_name(name)) {
      return fail("--env: '{}' is not a variable's name; write NAME or NAME=VALUE",
                  printable(name, 64));
    }
    if (is_among(request.secret_variables, name)) {
      return fail(
          "--env {}: a credential's source reads this variable, so it stays outside; enable that "
          "credential with --credential, and the sandbox gets a placeholder",
          name);
    }
    if (request.placeholders.contains(name)) {
      return fail("--env {}: this variable holds a credential's placeholder; drop the flag", name);
    }
    if (equals != std::string::npos) {
      variables[name] = passed.substr(equals + 1);
    } else if (request.host.contains(name)) {
      variables[name] = request.host.at(name);
    }
  }
  return variables;
}

// Each source numbers its own from 0, so they are numbered anew behind those that `to` has.
Result<> move_git_settings(Environment& from, Environment& to) {
  const auto given = from.extract("GIT_CONFIG_COUNT");
  if (!given || given.mapped().empty()) return {};
  const auto count = parse_integer<std::uint16_t>(given.mapped());
  if (!count) return fail("--env GIT_CONFIG_COUNT: it must be a number from 0 to 65535");
  for (std::size_t index = 0; index < *count; ++index) {
    const auto key = from.extract(fmt::format("GIT_CONFIG_KEY_{}", index));
    const auto value = from.extract(fmt::format("GIT_CONFIG_VALUE_{}", index));
    if (!key && !value) continue;  // room that was left for a preset's
    if (!key || !value) {
      return fail("--env: GIT_CONFIG_KEY_{0} and GIT_CONFIG_VALUE_{0} go together", index);
    }
    const std::size_t next = to.size() / 2;  // each has two variables, beside the count
    to[fmt::format("GIT_CONFIG_KEY_{}", next)] = key.mapped();
    to[fmt::format("GIT_CONFIG_VALUE_{}", next)] = value.mapped();
    to["GIT_CONFIG_COUNT"] = std::to_string(next + 1);
  }
  return {};
}

}  // namespace

bool is_variable_name(std::string_view name) {
  return !name.empty() && !is_digit(name.front()) && is_alnum_or("_", name);
}

Environment process_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto equals = text.find('=');
    if (equals != text.npos) environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::string value_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string() : found->second;
}

std::vector<std::string> to_assignments(const Environment& environment) {
  std::vector<std::string> assignments;
  assignments.reserve(environment.size());
  for (const auto& [name, value] : environment) {
    assignments.push_back(fmt::format("{}={}", name, value));
  }
  return assignments;
}

Result<Environment> proxy_variables(std::string_view url) {
  const Url parts = Url::split(url, "");
  const auto colon = parts.authority.rfind(':');
  const auto host = parts.authority.substr(0, colon);
  const auto port = parse_integer<std::uint16_t>(parts.authority.substr(colon + 1));
  if (parts.scheme != "http" || !parts.is_bare() || colon == url.npos || host.empty() ||
      !fits_jvm_option(host) || !port || *port == 0) {
    // The URL is left out, since it may hold a password.
    return fail("a proxy's URL must be http://[USER:PASSWORD@]HOST:PORT");
  }

  Environment variables{{"NODE_USE_ENV_PROXY", "1"},
                        {"JAVA_TOOL_OPTIONS", jvm_proxy_options(host, *port, parts)}};
  for (const char* name : {"http_proxy", "https_proxy", "all_proxy"}) {
    variables[name] = variables[to_upper(name)] = url;
  }
  variables["YARN_HTTP_PROXY"] = variables["YARN_HTTPS_PROXY"] = url;
  variables["no_proxy"] = variables["NO_PROXY"] = "localhost,127.0.0.1,::1";
  return variables;
}

Environment trust_variables(const std::filesystem::path& bundle,
                            const std::filesystem::path& ca_certificate) {
  // Node adds this file to roots of its own, and parses all of it at every start.
  Environment variables{{"NODE_EXTRA_CA_CERTS", ca_certificate.native()}};
  for (const auto name : bundle_variables) variables.emplace(name, bundle.native());
  return variables;
}

void add_libpq_trust(Environment& variables) {
  variables["PGSSLROOTCERT"] = value_of(variables, "SSL_CERT_FILE");
}

Result<Environment> sandbox_environment(const EnvironmentRequest& request) {
  auto of_presets = passed_variables(request.of_presets, request);
  if (!of_presets) return of_presets;
  auto passed = passed_variables(request.passed, request);
  if (!passed) return passed;
  Environment provided = request.provided;

  Environment environment{{"PATH", "/usr/local/bin:/usr/bin:/bin"}};
  for (const auto& [name, value] : request.host) {
    const bool harmless = is_among(harmless_variables, name);
    if (harmless && !is_among(request.secret_variables, name)) environment[name] = value;
  }
  Environment git_settings;
  for (Environment* layer : {&*of_presets, &*passed, &provided}) {
    if (auto moved = move_git_settings(*layer, git_settings); !moved) return pass(moved);
  }
  for (const auto* layer : std::initializer_list<const Environment*>{
           &provided, &*of_presets, &*passed, &git_settings, &request.placeholders}) {
    for (const auto& [name, value] : *layer) environment[name] = value;
  }
  return environment;
}

}  // namespace postern

#include "app/config/registries.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>

#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/process.hpp"
#include "proxy/policy/path.hpp"
#include "sandbox-glue/environment.hpp"

namespace postern {
namespace {

constexpr timeval client_patience{.tv_sec = 30};

// A directory that holds the home is no workspace: `run` refuses it, and daemons start there.
bool lies_in_workspace(const std::filesystem::path& path, const Environment& host) {
  std::error_code error;
  const auto here = std::filesystem::current_path(error);
  const auto is_below = [&](const std::filesystem::path& inner) {
    return std::ranges::mismatch(here, inner).in1 == here.end();
  };
  if (path.is_relative()) return true;
  if (here == "/" || is_below(std::filesystem::weakly_canonical(value_of(host, "HOME"), error))) {
    return false;
  }
  return is_below(path.lexically_normal()) ||
         is_below(std::filesystem::weakly_canonical(path, error));
}

// Postern's own, less whatever would make the client run or read a file of the workspace.
Environment environment_for_client() {
  const Environment host = process_environment();
  // `npm run` and `npx` copy the project's settings into variables.
  const bool under_npm = host.contains("npm_execpath");
  Environment kept = host;
  std::erase_if(kept, [&](const auto& variable) {
    const auto name = to_lower(variable.first);
    if (name == "node_options" || name == "node_path") return true;
    if (under_npm && variable.first.starts_with("npm_")) return true;
    const bool is_path = name == "apt_config" || name == "npm_config_userconfig" ||
                         name == "npm_config_globalconfig" || name == "npm_config_prefix" ||
                         name == "prefix";
    return is_path && !variable.second.starts_with("~/") &&
           lies_in_workspace(variable.second, host);
  });
  std::vector<std::string> directories;
  const std::string search_path = value_of(host, "PATH");
  for (const auto directory : split(search_path, ':')) {
    if (!lies_in_workspace(directory, host)) directories.emplace_back(directory);
  }
  kept["PATH"] = directories.empty() ? "/usr/bin:/bin" : join(directories, ":");
  kept["PWD"] = "/";
  return kept;
}

std::vector<char*> as_c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// What the program prints. It runs in `/`.
Result<std::string> ask_client(std::vector<std::string> argv, const Environment& environment) {
  const auto program = find_program(argv.front(), environment.at("PATH"));
  if (!program || lies_in_workspace(*program, environment)) {
    return fail(
        "its hosts come from {}, which is not on PATH outside the working directory; "
        "install it, or allow the hosts with rules",
        argv.front());
  }
  // Many sessions' policies may be read at once.
  static std::mutex one_at_a_time;
  const std::scoped_lock turn(one_at_a_time);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket pair");
  }
  UniqueFd output(ends[0]);
  UniqueFd input(ends[1]);
  ::setsockopt(output.get(), SOL_SOCKET, SO_RCVTIMEO, &client_patience, sizeof client_patience);
  auto variables = to_assignments(environment);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, input.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  ::posix_spawn_file_actions_addchdir_np(&actions, "/");
  pid_t pid = 0;
  const int failure = ::posix_spawn(&pid, program->c_str(), &actions, nullptr,
                                    as_c_strings(argv).data(), as_c_strings(variables).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    return fail("cannot run {}: {}", program->native(), std::generic_category().message(failure));
  }
  input = UniqueFd();
  auto text = read_all(output.get());
  if (!text) ::kill(pid, SIGKILL);
  int status = 0;
  if (::waitpid(pid, &status, 0) != pid || status != 0) {
    return fail("`{}` failed or hung; run it to see why", join(argv, " "));
  }
  return text;
}

// Without its login. Nothing for a URL that is not HTTP, such as `file:`.
std::optional<std::string> plain_registry_url(std::string_view text) {
  const Url url = Url::split(trim(text), "/");
  if (url.scheme != "http" && url.scheme != "https") return std::nullopt;
  const auto plain = fmt::format("{}://{}{}", *url.scheme, url.authority, url.path);
  return plain.substr(0, plain.find_first_of(" \t\r\n"));
}

Registry registry_at(std::string_view text) {
  const Url url = Url::split(text);
  const auto path = url.path.substr(0, url.path.find_last_not_of('/') + 1);
  return {std::string(url.authority), path.empty() ? "" : exact_path_pattern(path)};
}

void add_apt_repository(std::string_view url, ClientSettings& settings) {
  if (const auto plain = plain_registry_url(url)) {
    settings.registries.push_back(registry_at(*plain));
  }
}

}  // namespace

Result<Registry> parse_base_url(std::string_view url) {
  if (plain_registry_url(url) != url) {
    return fail("is not an http or https URL, or has a login, a query or a blank");
  }
  Registry registry = registry_at(url);
  auto authority = Authority::parse(registry.host);
  if (!authority) return fail("has no valid host");
  if (!check_path_pattern(registry.path + "/")) return fail("has an ambiguous path");
  if (authority->port == (url.starts_with("https") ? https_port : http_port))
    authority->port.reset();
  registry.host = HostPattern{authority->host, false, authority->port}.to_string();
  return registry;
}

Result<ClientSettings> npm_settings() {
  // With `--json`, npm leaves out a URL that has a login. Here it masks only the password.
  auto output = ask_client({"npm", "config", "list", "--long", "--no-json", "--global",
                            "--no-update-notifier", "--logs-max=0"},
                           environment_for_client());
  if (!output) return pass(output);

  ClientSettings settings;
  std::string npmrc;
  for (const auto line : split(*output, '\n')) {
    const auto equals = line.find(" = ");
    if (equals == std::string_view::npos) continue;
    const auto key = line.substr(0, equals);
    const auto quoted = parse_json(line.substr(equals + 3)).value_or(nullptr);
    const std::string value(quoted.is_string() ? quoted.get_string().c_str() : "");
    std::error_code ignored;
    if ((key == "userconfig" || key == "globalconfig") && std::filesystem::exists(value, ignored)) {
      settings.files.emplace_back(value);
    }
    if (key != "registry" && !(key.starts_with('@') && key.ends_with(":registry"))) continue;
    const auto url = plain_registry_url(value);
    // Were it skipped, a scope's packages would be taken from the default registry.
    if (!url || url->contains("***")) {
      return fail(
          "npm's `{}` is not an HTTP URL, or has a secret in its path; mend it, or allow the "
          "hosts with rules",
          printable(key, 80));
    }
    settings.registries.push_back(registry_at(*url));
    // Yarn 1 knows the public registry by this name.
    if (settings.registries.back().host == "registry.npmjs.org") {
      settings.registries.push_back({"registry.yarnpkg.com", ""});
    }
    npmrc += fmt::format("{}={}\n", key, *url);
  }
  if (npmrc.empty()) return fail("npm names no registry; see `npm config get registry`");
  settings.for_sandbox.push_back({".npmrc", std::move(npmrc)});
  return settings;
}

Result<ClientSettings> apt_settings() {
  auto output =
      ask_client({"apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"},
                 environment_for_client());
  if (!output) return pass(output);
  auto urls = split(*output, '\n');
  std::ranges::sort(urls);
  urls.erase(std::ranges::unique(urls).begin(), urls.end());

  ClientSettings settings;
  constexpr std::string_view mirror_list = "mirror+file:";
  for (auto url : urls) {
    if (!url.starts_with(mirror_list)) {
      add_apt_repository(url, settings);
      continue;
    }
    url.remove_prefix(mirror_list.size());
    if (url.ends_with('/')) url.remove_suffix(1);
    auto mirrors = read_file(url);
    if (!mirrors) return pass(mirrors);
    settings.files.emplace_back(url);
    for (const auto line : split(*mirrors, '\n')) add_apt_repository(line, settings);
  }
  if (settings.registries.empty()) return fail("apt's sources name no http or https repository");
  return settings;
}

}  // namespace postern

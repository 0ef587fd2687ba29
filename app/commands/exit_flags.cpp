#include "app/commands/exit_flags.hpp"

#include <cstdlib>

#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr const char* password_variable = "POSTERN_LISTEN_PASSWORD";

Result<std::optional<SecretInTransit>> read_listen_password(const std::string& file) {
  std::string text;
  if (!file.empty()) {
    auto content = read_file(file, limits::secret_bytes);
    if (!content) return pass(content);
    text = std::move(*content);
    while (text.ends_with('\n') || text.ends_with('\r')) text.pop_back();
  } else if (const char* value = std::getenv(password_variable)) {
    text = value;
  } else {
    return std::nullopt;
  }
  // The programs that credential sources run have no use for it.
  ::unsetenv(password_variable);
  if (text.empty() || text.contains('\n')) {
    return fail("{} must hold a password, on one line", file.empty() ? password_variable : file);
  }
  return SecretInTransit{Secret::take(text)};
}

// The daemon has another working directory.
std::string exit_path(const std::string& typed) {
  std::error_code ignored;
  return std::filesystem::absolute(typed, ignored).lexically_normal();
}

// One for each flag that names an exit.
std::vector<ExitPlan> exits_named_by(const ExitFlags& flags) {
  std::vector<ExitPlan> plans;
  const auto add = [&](const char* type) -> ExitPlan& {
    plans.emplace_back(flags.details).type = type;
    return plans.back();
  };
  const std::string& listen = flags.listen;
  if (!listen.contains("://") && (listen.contains('/') || listen.ends_with(".sock"))) {
    add("unix").path = exit_path(listen);
  } else if (!listen.empty()) {
    add("listen").address = listen;
  }
  if (!flags.unix_path.empty()) add("unix").path = exit_path(flags.unix_path);
  if (!flags.pid.empty()) add("pid").pid = parse_integer<int>(flags.pid);
  if (!flags.netns.empty()) {
    // A bare name is one of `ip netns`.
    const bool is_name = !flags.netns.contains('/');
    add("netns").path = is_name ? "/run/netns/" + flags.netns : exit_path(flags.netns);
  }
  if (!flags.vsock.empty()) add("vsock").path = exit_path(flags.vsock);
  return plans;
}

}  // namespace

void ExitFlags::add_listener_flags(Command& command) {
  command.option("--listen", "ADDR", listen,
                 "Listen on HOST:PORT, a port, or a Unix socket's path");
  command.option("--password-file", "FILE", password_file,
                 "Make clients give this password (or set POSTERN_LISTEN_PASSWORD)");
  command.option("--source", "CIDR", sources, "Take clients from this range only");
  command.option("--socket-mode", "MODE", details.mode,
                 "The Unix socket's permissions (default 600)");
  command.option("--proxy-url", "URL", details.proxy_url,
                 "How sandboxes reach the listener, for 'session env'");
}

void ExitFlags::add_session_flags(Command& command) {
  command.option("--unix", "PATH", unix_path, "Listen on a Unix socket, to mount into a sandbox");
  command.option("--pid", "PID", pid, "Capture the network of this process's container");
  command.option("--netns", "PATH", netns, "Capture this network namespace");
  command.option("--tap", "IFACE", details.tap, "With --netns: capture the guest behind this tap");
  command.option("--tap-address", "CIDR", details.tap_address,
                 "The guest's gateway (default 172.16.0.1/30)");
  command.option("--vsock", "UDS_PATH", vsock, "Serve the guest whose vsock has this uds_path");
  command.option("--vsock-port", "PORT", vsock_port,
                 "The port that the guest dials (default 1022)");
  command.option("--socket-owner", "UID[:GID]", details.owner,
                 "With --vsock: who Firecracker runs as (default: the directory's owner)");
}

Result<std::optional<ExitPlan>> ExitFlags::plan() const {
  auto plans = exits_named_by(*this);
  if (plans.size() > 1) return fail("a session has one exit, and these flags name several");
  if (details.tap && netns.empty()) return fail("--tap needs --netns PATH, a namespace of its own");
  if (plans.empty()) {
    if (password_file.empty() && sources.empty() && !details.proxy_url && !details.mode) {
      return std::nullopt;
    }
    return fail(
        "--password-file, --source, --socket-mode and --proxy-url describe a listener; add "
        "--listen ADDR");
  }
  ExitPlan& chosen = plans.front();
  if (!vsock_port.empty()) chosen.port = parse_integer<std::uint32_t>(vsock_port).value_or(0);
  if (!password_file.empty() || !listen.empty()) {
    auto password = read_listen_password(password_file);
    if (!password) return pass(password);
    chosen.password = std::move(*password);
  }
  if (!sources.empty() && chosen.type == "unix") {
    return fail("--source does not apply to a Unix socket");
  }
  for (const auto& text : sources) {
    const auto range = Cidr::parse(text);
    if (!range) return fail("--source: {}", range.error().message);
    if (!chosen.sources) chosen.sources.emplace();
    chosen.sources->push_back(*range);
  }
  if (auto checked = check_exit_plan(chosen); !checked) return pass(checked);
  return std::move(chosen);
}

}  // namespace postern

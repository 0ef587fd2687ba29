#include "app/supervisor/host_exit.hpp"

#include "proxy/core/text.hpp"
#include "proxy/net/sockets.hpp"

namespace postern {
namespace {

bool is_in(const IpAddress& address, std::string_view range) {
  return Cidr::parse(range)->contains(address);
}

Result<Endpoint> parse_listen_endpoint(std::string_view text) {
  constexpr std::string_view localhost = "localhost:";
  const auto port = to_lower(text).starts_with(localhost) ? text.substr(localhost.size()) : text;
  auto endpoint = Endpoint::parse(port.contains(':') ? text : fmt::format("127.0.0.1:{}", port));
  if (endpoint) return endpoint;
  return fail(
      "cannot listen on '{}': write a port, 127.0.0.1:8080, [::1]:8080, or a socket's path such "
      "as ./postern.sock",
      printable(text));
}

// A socket that a killed process left behind is replaced. Anything else there is not ours.
Result<UniqueFd> listen_at(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_socket(std::filesystem::symlink_status(path, ignored)) &&
      !connect_unix(path) && errno == ECONNREFUSED) {
    ::unlink(path.c_str());
  }
  return listen_unix(path);
}

}  // namespace

Result<HostExitPlan> plan_host_exit(std::string_view address, ExitSettings settings) {
  if (!address.contains("://") && (address.contains('/') || address.ends_with(".sock"))) {
    if (!settings.sources.empty()) return fail("--source does not apply to a Unix socket");
    std::error_code error;
    auto path = std::filesystem::absolute(address, error);
    if (error) return fail("cannot listen on {}: {}", address, error.message());
    return HostExitPlan{path.lexically_normal(), std::move(settings)};
  }
  auto endpoint = parse_listen_endpoint(address);
  if (!endpoint) return pass(endpoint);
  const bool loopback = is_in(endpoint->address, "127.0.0.0/8") || is_in(endpoint->address, "::1");
  if (!loopback && !settings.password && settings.sources.empty()) {
    return fail(
        "anybody who can reach {} could use this proxy and its credentials; add "
        "--password-file FILE or --source CIDR, or listen on 127.0.0.1",
        endpoint->to_string());
  }
  return HostExitPlan{*endpoint, std::move(settings)};
}

Result<std::unique_ptr<HostExit>> HostExit::open(const HostExitPlan& plan) {
  const auto* endpoint = std::get_if<Endpoint>(&plan.address);
  auto socket = endpoint != nullptr ? listen_tcp(*endpoint)
                                    : listen_at(std::get<std::filesystem::path>(plan.address));
  if (!socket) return pass(socket);
  HostExitPlan bound = plan;
  if (const auto local = local_endpoint(socket->get())) bound.address = *local;
  return std::make_unique<HostExit>(std::move(bound), std::move(*socket));
}

HostExit::~HostExit() {
  if (const auto* path = std::get_if<std::filesystem::path>(&bound_.address)) {
    ::unlink(path->c_str());
  }
}

std::string HostExit::address() const {
  if (const auto* endpoint = std::get_if<Endpoint>(&bound_.address)) return endpoint->to_string();
  return std::get<std::filesystem::path>(bound_.address);
}

std::string HostExit::proxy_url() const {
  const auto* endpoint = std::get_if<Endpoint>(&bound_.address);
  if (endpoint == nullptr) return {};
  if (is_in(endpoint->address, "0.0.0.0")) {
    return fmt::format("http://127.0.0.1:{}", endpoint->port);
  }
  if (is_in(endpoint->address, "::")) return fmt::format("http://[::1]:{}", endpoint->port);
  return "http://" + endpoint->to_string();
}

}  // namespace postern

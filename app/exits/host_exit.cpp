#include "app/exits/host_exit.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "app/exits/exit_types.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

bool is_in(const IpAddress& address, std::string_view range) {
  return Cidr::parse(range)->contains(address);
}

std::string local_proxy_url(const Endpoint& endpoint) {
  if (is_in(endpoint.address, "0.0.0.0")) return fmt::format("http://127.0.0.1:{}", endpoint.port);
  if (is_in(endpoint.address, "::")) return fmt::format("http://[::1]:{}", endpoint.port);
  return "http://" + endpoint.to_string();
}

OpenedExit opened_on_host(ExitPlan plan, UniqueFd socket, std::string address) {
  OpenedExit opened{.plan = std::move(plan)};
  opened.sockets.push_back(exit_on_host(opened.plan, std::move(socket)));
  opened.details["listen"] = std::move(address);
  return opened;
}

Result<mode_t> socket_mode_of(const ExitPlan& plan) {
  const auto mode = parse_integer<mode_t>(plan.mode.value_or("600"), 8);
  if (!mode || *mode > 0777) return fail("a socket's mode is octal, such as 660");
  return *mode;
}

}  // namespace

Exit exit_on_host(const ExitPlan& plan, UniqueFd socket) {
  ExitSettings settings{ExitKind::proxy, plan.password, plan.sources.value_or(std::vector<Cidr>())};
  return {std::move(settings), std::move(socket), true};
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

Result<UniqueFd> listen_replacing_dead_socket(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_socket(std::filesystem::symlink_status(path, ignored)) &&
      !connect_unix(path) && errno == ECONNREFUSED) {
    ::unlink(path.c_str());
  }
  return listen_unix(path);
}

SocketFileKeeper::SocketFileKeeper(std::filesystem::path path)
    : path_(std::move(path)), file_(::open(path_.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)) {}

SocketFileKeeper::~SocketFileKeeper() {
  if (is_shared()) return;
  struct stat ours{};
  if (::fstat(file_.get(), &ours) == 0 && inode_at(path_) == ours.st_ino) ::unlink(path_.c_str());
}

Result<> check_tcp_exit(const ExitPlan& plan) {
  if (!plan.address) return fail("an exit of type listen needs an `address`");
  auto endpoint = parse_listen_endpoint(*plan.address);
  if (!endpoint) return pass(endpoint);
  if (plan.sources && plan.sources->empty()) return fail("`sources` is empty; list some");
  const bool loopback = is_in(endpoint->address, "127.0.0.0/8") || is_in(endpoint->address, "::1");
  if (loopback || plan.password || plan.sources) return {};
  return fail(
      "anybody who can reach {} could use this proxy and its credentials; add "
      "--password-file FILE or --source CIDR, or listen on 127.0.0.1",
      endpoint->to_string());
}

Task<Result<OpenedExit>> open_tcp_exit(ExitPlan plan, ExitOpening /*opening*/) {
  auto endpoint = parse_listen_endpoint(plan.address.value_or(""));
  if (!endpoint) co_return pass(endpoint);
  auto socket = listen_tcp(*endpoint);
  if (!socket) co_return pass(socket);
  const Endpoint bound = local_endpoint(socket->get()).value_or(*endpoint);
  plan.address = bound.to_string();
  OpenedExit opened = opened_on_host(std::move(plan), std::move(*socket), bound.to_string());
  opened.proxy_url = local_proxy_url(bound);
  co_return std::move(opened);
}

Result<> check_unix_exit(const ExitPlan& plan) {
  if (!plan.path || !plan.path->starts_with('/') || plan.path->contains('\0')) {
    return fail("an exit of type unix needs an absolute `path`");
  }
  if (auto mode = socket_mode_of(plan); !mode) return pass(mode);
  return {};
}

Task<Result<OpenedExit>> open_unix_exit(ExitPlan plan, ExitOpening /*opening*/) {
  const std::string path = plan.path.value_or("");
  auto mode = socket_mode_of(plan);
  if (!mode) co_return pass(mode);
  auto socket = listen_replacing_dead_socket(path);
  if (!socket) co_return pass(socket);
  auto keeper = std::make_unique<SocketFileKeeper>(path);
  // The sandbox may be able to write to that directory, and put a link there meanwhile.
  if (plan.mode && ::fchmodat(AT_FDCWD, path.c_str(), *mode, AT_SYMLINK_NOFOLLOW) != 0) {
    co_return fail_errno("cannot set the mode of {}", path);
  }
  OpenedExit opened = opened_on_host(std::move(plan), std::move(*socket), path);
  opened.keeper = std::move(keeper);
  co_return std::move(opened);
}

}  // namespace postern

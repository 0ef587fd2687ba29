#include <fcntl.h>
#include <sys/stat.h>

#include "app/exits/exit_types.hpp"
#include "app/exits/host_exit.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/guest_protocol.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"

namespace postern {
namespace {

struct SocketOwner {
  uid_t user;
  gid_t group;
};

Result<SocketOwner> parse_socket_owner(std::string_view text) {
  const auto parts = split(text, ':');
  const auto user = parse_integer<uid_t>(parts.front());
  const auto group = parse_integer<gid_t>(parts.back());
  if (parts.size() > 2 || !user || !group) {
    return fail("a socket's owner is UID or UID:GID, in numbers");
  }
  return SocketOwner{*user, parts.size() == 2 ? *group : static_cast<gid_t>(-1)};
}

// The jailer gives its root directory to the uid that Firecracker runs as.
std::optional<SocketOwner> owner_of_vsock(const ExitPlan& plan,
                                          const std::filesystem::path& directory) {
  if (plan.owner) return *parse_socket_owner(*plan.owner);
  struct stat status{};
  if (::geteuid() != 0 || ::stat(directory.c_str(), &status) != 0) return std::nullopt;
  return SocketOwner{status.st_uid, status.st_gid};
}

// Whoever is in the jail can put a link to another file there meanwhile.
Result<> hand_socket_over(const std::string& path, SocketOwner owner) {
  const UniqueFd file(::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return fail_errno("cannot open {}", path);
  if (!S_ISSOCK(status.st_mode) || status.st_nlink != 1) return fail("{} was replaced", path);
  if (::fchownat(file.get(), "", owner.user, owner.group, AT_EMPTY_PATH) != 0) {
    return fail_errno("cannot give {} to uid {}", path, owner.user);
  }
  return {};
}

}  // namespace

Result<> check_vsock_exit(const ExitPlan& plan) {
  if (!plan.path || !plan.path->starts_with('/') || plan.path->ends_with('/') ||
      plan.path->contains('\0')) {
    return fail("an exit of type vsock needs Firecracker's uds_path as an absolute `path`");
  }
  if (plan.port == 0U) return fail("a vsock port is a number from 1");
  if (plan.owner) {
    if (auto owner = parse_socket_owner(*plan.owner); !owner) return pass(owner);
  }
  return {};
}

std::string socket_path_of(const ExitPlan& plan) {
  const std::string path = plan.path.value_or("");
  return plan.port ? fmt::format("{}_{}", path, *plan.port) : path;
}

Task<Result<OpenedExit>> open_vsock_exit(ExitPlan plan, ExitOpening opening) {
  const std::filesystem::path given = plan.path.value_or("");
  std::error_code error;
  const auto directory = std::filesystem::canonical(given.parent_path(), error);
  if (error) co_return fail("cannot use {}: {}", given.parent_path().native(), error.message());
  // A link made inside one jail must not lead this session's socket into another.
  if (opening == ExitOpening::after_restart && directory != given.parent_path()) {
    co_return fail("{} has become a link", given.parent_path().native());
  }
  plan.path = directory / given.filename();
  plan.port = plan.port.value_or(guest_protocol::default_vsock_port);
  const auto path = socket_path_of(plan);

  auto socket = listen_replacing_dead_socket(path);
  if (!socket) co_return pass(socket);
  auto keeper = std::make_unique<SocketFileKeeper>(path);
  if (const auto owner = owner_of_vsock(plan, directory)) {
    if (auto handed = hand_socket_over(path, *owner); !handed) co_return pass(handed);
  }
  OpenedExit opened{.plan = std::move(plan), .proxy_url = std::string(sandbox_proxy_url)};
  opened.sockets.push_back({{ExitKind::guest}, std::move(*socket)});
  opened.details["listen"] = path;
  opened.keeper = std::move(keeper);
  co_return std::move(opened);
}

}  // namespace postern

#include "app/control/sockets.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>

#include "app/api/client.hpp"
#include "app/api/socket.hpp"
#include "app/exits/adoption.hpp"
#include "app/exits/host_exit.hpp"
#include "app/output/output.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

Result<gid_t> find_group(const std::string& name) {
  if (const group* entry = ::getgrnam(name.c_str())) return entry->gr_gid;
  if (const auto number = parse_integer<gid_t>(name)) return *number;
  return fail("there is no group '{}' for the control socket", printable(name));
}

ControlListener listener_at(const std::filesystem::path& path, UniqueFd socket) {
  return {std::move(socket), path, std::make_unique<SocketFileKeeper>(path)};
}

ControlListener borrowed_listener(std::pair<std::string, UniqueFd>& lent) {
  ControlListener listener = listener_at(lent.first, std::move(lent.second));
  listener.file->set_shared(true);
  return listener;
}

Result<ControlListener> listen_in_state_directory(const StateDirectory& state) {
  remove_stale_control_sockets(state);
  // It gets its name once it listens, so a socket of that name that refuses is a dead one.
  const auto draft = state.control() / fmt::format("{}-{}.new", ::getpid(), random_id(6));
  auto socket = listen_unix(draft);
  if (!socket) return pass(socket);
  auto path = std::filesystem::path(draft).replace_extension(control_socket_extension);
  if (::rename(draft.c_str(), path.c_str()) != 0) {
    auto failure = fail_errno("cannot make {}", path.native());
    ::unlink(draft.c_str());
    return failure;
  }
  return listener_at(path, std::move(*socket));
}

bool open_to_group(const ControlListener& listener) {
  const char* path = listener.path.c_str();
  return !listener.group || (::lchown(path, ::geteuid(), *listener.group) == 0 &&
                             ::fchmodat(AT_FDCWD, path, 0660, AT_SYMLINK_NOFOLLOW) == 0);
}

// `group` is a name or a number, or empty for none.
Result<ControlListener> listen_for_group(const std::filesystem::path& path,
                                         const std::string& group, LentControlSockets& lent) {
  std::optional<gid_t> gid;
  if (!group.empty()) {
    auto found = find_group(group);
    if (!found) return pass(found);
    gid = *found;
  }
  ControlListener listener;
  if (auto& earlier = lent[ControlDoor::shared]; earlier.first == path) {
    listener = borrowed_listener(earlier);
  } else {
    auto socket = listen_replacing_dead_socket(path);
    if (!socket) return pass(socket);
    listener = listener_at(path, std::move(*socket));
  }
  listener.group = gid;
  if (!open_to_group(listener)) {
    return fail_errno("cannot give {} to the group {}, of which the daemon's user must be a member",
                      path.native(), printable(group));
  }
  return listener;
}

Result<ControlListener> listen_for_anyone(const Endpoint& endpoint, UniqueFd& earlier) {
  if (listens_at(earlier.get(), endpoint)) return ControlListener{std::move(earlier)};
  auto socket = listen_tcp(endpoint);
  if (!socket) return pass(socket);
  return ControlListener{std::move(*socket)};
}

}  // namespace

Result<> ControlSockets::add(ControlDoor door, Result<ControlListener> listener) {
  if (!listener) return pass(listener);
  servers_.try_emplace(door, door, std::move(*listener), api_, traffic_);
  return {};
}

Result<> ControlSockets::open_configured(const DaemonConfig& settings, LentControlSockets& lent) {
  if (settings.metrics) {
    auto added = add(ControlDoor::metrics,
                     listen_for_anyone(*settings.metrics, lent[ControlDoor::metrics].second));
    if (!added) return added;
  }
  if (!settings.control_socket) return {};
  return add(ControlDoor::shared,
             listen_for_group(*settings.control_socket, settings.control_group, lent));
}

Result<> ControlSockets::open_own(const StateDirectory& state, LentControlSockets& lent) {
  auto& earlier = lent[ControlDoor::own];
  return add(ControlDoor::own,
             earlier.second ? borrowed_listener(earlier) : listen_in_state_directory(state));
}

void ControlSockets::begin_serving() {
  traffic_.gate.open();
  for (auto& [door, server] : servers_) server.begin_serving();
}

void ControlSockets::serve_on() {
  traffic_.gate.open();
  for (const auto& [door, server] : servers_) {
    if (open_to_group(server.listener())) continue;
    warn(fail_errno("cannot give {} back to its group", server.listener().path).error().message);
  }
}

std::optional<Endpoint> ControlSockets::metrics_endpoint() const {
  const auto found = servers_.find(ControlDoor::metrics);
  if (found == servers_.end()) return std::nullopt;
  return local_endpoint(found->second.socket());
}

Task<Result<>> ControlSockets::lend_to(Channel& successor) {
  for (const auto& [door, server] : servers_) {
    auto copy = duplicate(server.socket());
    if (!copy) co_return pass(copy);
    Descriptors socket;
    socket.push_back(std::move(*copy));
    const LentControlSocket message{door, server.listener().path};
    auto pending = successor.call(message, std::move(socket));
    auto taken = co_await pending;
    if (!taken) co_return pass(taken);
  }
  co_return {};
}

Task<> ControlSockets::hand_over(ControlServer::PassClient pass_client) {
  traffic_.pass_client = std::move(pass_client);
  traffic_.gate.give_up();
  for (auto& [door, server] : servers_) server.leave_to_successor();
  for (auto& [door, server] : servers_) co_await server.clients_gone();
}

void ControlSockets::adopt(PassedControlClient client, UniqueFd socket) {
  const auto found = servers_.find(client.door);
  if (found != servers_.end()) found->second.adopt(std::move(client), std::move(socket));
}

}  // namespace postern

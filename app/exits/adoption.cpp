#include "app/exits/adoption.hpp"

#include <fcntl.h>

#include "app/exits/exit_types.hpp"
#include "app/exits/host_exit.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

bool is_met_by(const Endpoint& wanted, const Endpoint& bound) {
  return wanted.address == bound.address && (wanted.port == 0 || wanted.port == bound.port);
}

std::unique_ptr<ExitKeeper> adopt_keeper(const ExitPlan& plan, UniqueFd kept) {
  if (plan.type == "pid" || plan.type == "netns") return adopt_namespace(plan, std::move(kept));
  return std::make_unique<SocketFileKeeper>(socket_path_of(plan), std::move(kept));
}

}  // namespace

Result<UniqueFd> duplicate(int fd) {
  UniqueFd copy(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy) return fail_errno("cannot copy a descriptor");
  return copy;
}

bool listens_at(int socket, const Endpoint& wanted) {
  const auto bound = local_endpoint(socket);
  return bound && is_met_by(wanted, *bound);
}

Result<OpenedExit> adopt_exit(const ExitPlan& plan, std::vector<ExitSettings> sockets,
                              Descriptors fds) {
  if (auto checked = check_exit_plan(plan); !checked) return pass(checked);
  if (fds.size() < sockets.size()) return fail("the sockets of its exit are missing");
  OpenedExit opened{.plan = plan};
  const bool on_host = plan.type == "listen" || plan.type == "unix";
  for (std::size_t at = 0; at < sockets.size(); ++at) {
    // The plan may be new, and says who may use it.
    opened.sockets.push_back(on_host ? exit_on_host(plan, std::move(fds[at]))
                                     : Exit{std::move(sockets[at]), std::move(fds[at])});
  }
  if (fds.size() > sockets.size()) {
    opened.keeper = adopt_keeper(plan, std::move(fds.back()));
    opened.keeper->set_shared(true);
  }
  return opened;
}

std::optional<ExitPlan> at_same_place(ExitPlan wanted, const ExitPlan& open) {
  if (wanted.type != open.type || wanted.path != open.path || wanted.mode != open.mode) {
    return std::nullopt;
  }
  if (!wanted.address) return wanted;
  const auto endpoint = parse_listen_endpoint(*wanted.address);
  const auto bound = parse_listen_endpoint(open.address.value_or(""));
  if (!endpoint || !bound || !is_met_by(*endpoint, *bound)) return std::nullopt;
  wanted.address = open.address;
  return wanted;
}

}  // namespace postern

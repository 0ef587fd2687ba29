// Each type of exit checks a plan and opens it. The table in exit_plan.cpp lists them.
#pragma once

#include "app/exits/exit_plan.hpp"

namespace postern {

// On the host: a TCP address or a Unix socket.
Exit exit_on_host(const ExitPlan& plan, UniqueFd socket);
// `HOST:PORT`, `localhost:PORT`, or a port on loopback.
Result<Endpoint> parse_listen_endpoint(std::string_view text);
Result<> check_tcp_exit(const ExitPlan& plan);  // refuses an open proxy
Task<Result<OpenedExit>> open_tcp_exit(ExitPlan plan, ExitOpening opening);
Result<> check_unix_exit(const ExitPlan& plan);
Task<Result<OpenedExit>> open_unix_exit(ExitPlan plan, ExitOpening opening);

// These capture a network namespace: a container's, or one that holds a guest's tap.
Result<> check_pid_exit(const ExitPlan& plan);
// The session ends with the process.
Task<Result<OpenedExit>> open_pid_exit(ExitPlan plan, ExitOpening opening);
Result<> check_netns_exit(const ExitPlan& plan);
// A namespace that Postern made is removed when the session ends.
Task<Result<OpenedExit>> open_netns_exit(ExitPlan plan, ExitOpening opening);
// From another keeper's descriptor.
std::unique_ptr<ExitKeeper> adopt_namespace(const ExitPlan& plan, UniqueFd kept);

// The Unix socket to which Firecracker carries a guest's vsock connections.
Result<> check_vsock_exit(const ExitPlan& plan);
Task<Result<OpenedExit>> open_vsock_exit(ExitPlan plan, ExitOpening opening);
// Of an opened exit of this type or of `unix`.
std::string socket_path_of(const ExitPlan& plan);

}  // namespace postern

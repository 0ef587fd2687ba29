// Exits that one daemon takes from another while they stay open.
#pragma once

#include "app/exits/exit_plan.hpp"

namespace postern {

Result<UniqueFd> duplicate(int fd);
// Port 0 stands for any.
bool listens_at(int socket, const Endpoint& wanted);

// `fds` are a socket for each of `sockets`, and then the descriptor of the exit's keeper, if it has
// one. That keeper begins as shared.
Result<OpenedExit> adopt_exit(const ExitPlan& plan, std::vector<ExitSettings> sockets,
                              Descriptors fds);

// `wanted` with the port that `open` really has, if the same socket can serve both.
std::optional<ExitPlan> at_same_place(ExitPlan wanted, const ExitPlan& open);

}  // namespace postern

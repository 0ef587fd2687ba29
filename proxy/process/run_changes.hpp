// The proxy's part in the changes of a run: their records, and the listeners of its host ports.
#pragma once

#include <set>

#include "proxy/ipc/run_messages.hpp"
#include "proxy/process/drain.hpp"

namespace postern {

class RunChanges {
 public:
  // Serves the messages from now on. `audit` is set before there is a session.
  RunChanges(Channel& supervisor, LiveSessions& sessions, const std::unique_ptr<AuditLog>& audit);

 private:
  using Port = std::pair<std::string, std::uint16_t>;  // with its session

  Task<Result<Done>> log(LogChange message);
  Task<Result<Done>> open(OpenHostPort message, Descriptors sockets);
  Task<Result<Done>> close(CloseHostPort message);
  Task<> closed(Port port);

  LiveSessions& sessions_;
  const std::unique_ptr<AuditLog>& audit_;
  std::set<Port> open_ports_;
  Signal port_closed_;
};

}  // namespace postern
